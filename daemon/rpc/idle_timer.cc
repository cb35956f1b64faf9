#include "daemon/rpc/idle_timer.h"

#include <utility>

namespace agentjail {

IdleTimer::IdleTimer(std::chrono::milliseconds quiet, std::function<void()> on_idle)
    : quiet_(quiet), on_idle_(std::move(on_idle)) {}

IdleTimer::~IdleTimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void IdleTimer::Touch() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(due_, std::chrono::steady_clock::now() + quiet_)) changed_.notify_one();
}

void IdleTimer::Run() {
  for (std::unique_lock lock(mutex_); !stopping_;) {
    if (!due_) {
      changed_.wait(lock);
    } else if (const auto due = *due_; std::chrono::steady_clock::now() < due) {
      changed_.wait_until(lock, due);
    } else {
      due_.reset();
      lock.unlock();
      on_idle_();
      lock.lock();
    }
  }
}

}  // namespace agentjail
