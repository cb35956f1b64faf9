#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/host/event_loop.h"
#include "daemon/rpc/grpc_session.h"
#include "daemon/rpc/throttle.h"
#include "daemon/rpc/workers.h"

namespace agentjail {

struct AgentCaller {
  std::string sandbox;
  pid_t pid = 0;  // 0 where the socket does not tell.
};

// Serves the agent sockets, each within its sandbox's limits. grpc++ would read, buffer and start
// a thread for whatever a caller sends, so it never sees these.
class AgentSockets {
 public:
  // More wait in the listener's queue, where they cost the daemon nothing.
  static constexpr size_t kMaxConnections = 32;

  // These are called on many threads at once.
  struct Handlers {
    std::function<GrpcAnswer(const AgentCaller&, const GrpcCall&)> answer;
    std::function<void(const std::string& sandbox)> throttled;  // At most once a minute for each.
  };

  AgentSockets(Handlers handlers, const Throttle::Limits& limits);
  ~AgentSockets();

  // Serves `listener` for as long as the result is kept.
  [[nodiscard]] EventLoop::Watch Open(UniqueFd listener, std::string sandbox);

  // Accepts no more, and hangs up on every caller.
  void Close();

  // Closes, and waits for the handlers that still run.
  void Stop();

 private:
  class Listener;
  class Connection;

  const Handlers handlers_;
  const Throttle::Limits limits_;
  EventLoop loop_{"agent sockets"};
  Workers workers_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Listener>> listeners_;
};

}  // namespace agentjail
