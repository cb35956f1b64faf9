#pragma once

#include <functional>
#include <memory>

namespace agentjail {

// Runs each task at once, on a thread of its own. A few threads are kept for the next tasks, and
// the rest end. Safe to call from any thread.
class Workers {
 public:
  Workers();
  ~Workers();

  // `task` must not throw. Throws std::system_error if no thread can be made.
  void Run(std::function<void()> task);

  // Waits for the tasks under way. Run must not be called afterwards.
  void Stop();

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace agentjail
