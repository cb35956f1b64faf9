#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <thread>

#include "base/unique_fd.h"
#include "daemon/http/message.h"

namespace agentjail::web {

Answer MakeAnswer(int status, std::string_view type, std::string body);
Answer TextAnswer(int status, std::string_view message);

// A small HTTP server on 127.0.0.1: one request a connection, and no request has a body. A
// connection gets a thread only once its head is whole, so idle ones keep nobody out.
class HttpServer {
 public:
  using Handler = std::function<Answer(const Head& request)>;

  // Port 0 takes any that is free. `handler` runs on many threads at once, and must not throw.
  HttpServer(uint16_t port, Handler handler);
  ~HttpServer();

  uint16_t port() const { return port_; }

  // Returns when the time is up, or after Interrupt.
  void ServeFor(std::chrono::milliseconds period);

  // Safe to call from any thread.
  void Interrupt();

 private:
  struct Visitor {
    UniqueFd socket;
    std::chrono::steady_clock::time_point deadline;
    std::string received;
    bool turned_away = false;
  };
  struct Worker {
    UniqueFd socket;
    std::atomic<bool> done = false;
    std::thread thread;
  };

  void Accept();
  void Read(Visitor& visitor);
  void Dispatch(Visitor& visitor);
  static void TurnAway(Visitor& visitor, int status, std::string_view message);
  void Reap();

  Handler handler_;
  UniqueFd listener_;
  uint16_t port_ = 0;
  UniqueFd bell_;
  std::list<Visitor> visitors_;
  std::list<Worker> workers_;
};

}  // namespace agentjail::web
