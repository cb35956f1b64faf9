#pragma once

#include <functional>
#include <memory>

#include "base/unique_fd.h"

namespace agentjail {

// A thread that waits for descriptors. It keeps Boost.Asio's headers out of its users. Safe to call
// from any thread; what a callback throws is logged.
class EventLoop {
 public:
  // Closes its descriptor, on the loop's thread, once the last copy is gone.
  using Watch = std::shared_ptr<void>;

  explicit EventLoop(const char* thread_name);
  ~EventLoop();

  // Calls `on_readable` for as long as `fd` is readable.
  [[nodiscard]] Watch WhenReadable(UniqueFd fd, std::function<void(int fd)> on_readable);

  // Runs `task` on the loop's thread and waits for it. Never call it from that thread.
  void Await(const std::function<void()>& task);

  // No callback runs once this returns.
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A second descriptor for the same file.
UniqueFd Duplicate(int fd);

}  // namespace agentjail
