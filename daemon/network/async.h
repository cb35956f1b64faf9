#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <set>

// Everything in this namespace runs on the network thread, unless it says otherwise.
//
// Three habits keep g++ 12 right. No co_await stands in a condition, which it can miscompile. No
// braced aggregate is a temporary in a co_await expression, where it is destroyed twice. A type
// that a coroutine holds stays out of unnamed namespaces, or a unity build warns of its linkage.
namespace agentjail::net {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Descriptor = asio::posix::stream_descriptor;
using Executor = asio::any_io_executor;
using Socket = asio::ip::tcp::socket;
template <typename T = void>
using Task = asio::awaitable<T>;

// Tasks that end together.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  explicit Scope(const Executor& executor) : grace_(executor) {}
  Executor executor() { return grace_.get_executor(); }

  // Each task spawned from now on keeps `owner` alive.
  void SetOwner(std::weak_ptr<void> owner) { owner_ = std::move(owner); }

  // Starts `task` at once, unless the scope is closed. What it throws ends only that task.
  void Spawn(Task<> task);

  // Runs `task` as part of both the caller and the scope. Returns false if it ran out of time.
  Task<bool> Within(Clock::duration limit, Task<> task);

  // Cancels every task.
  void Close();
  void CloseAfter(Clock::duration grace);

 private:
  using Signal = std::shared_ptr<asio::cancellation_signal>;

  asio::steady_timer grace_;
  std::weak_ptr<void> owner_;
  std::set<Signal> tasks_;
  bool closed_ = false;
};

// Happens once, and any number of tasks may wait for it.
class Event {
 public:
  explicit Event(const Executor& executor) : timer_(executor, Clock::time_point::max()) {}
  bool happened() const { return happened_; }
  void Signal();
  Task<> Wait();

 private:
  asio::steady_timer timer_;
  bool happened_ = false;
};

Task<> Sleep(Clock::duration duration);

// Waits until `timer` expires or is cancelled.
Task<> Doze(asio::steady_timer& timer);
Task<> Readable(Socket& socket);
Task<> Readable(Descriptor& descriptor);
Task<> Writable(Socket& socket);

// Waits for an error, urgent data, or the end of both directions.
Task<> Exceptional(Socket& socket);

// Runs two tasks at once. The first to throw cancels the other.
Task<> Both(Task<> first, Task<> second);

// Runs two tasks at once. The first to finish cancels the other.
Task<> Either(Task<> first, Task<> second);

// Runs `work` on a thread of its own. That may outlast a cancelled caller, so `work` must own all
// that it uses.
Task<> RunOffThread(std::function<void()> work);

}  // namespace agentjail::net
