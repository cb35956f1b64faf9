#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace agentjail {

// Calls `on_idle`, on its own thread, once after each spell of work. It sleeps for good in between.
class IdleTimer {
 public:
  IdleTimer(std::chrono::milliseconds quiet, std::function<void()> on_idle);
  ~IdleTimer();

  // There is work now. Safe to call from any thread.
  void Touch();

 private:
  void Run();

  const std::chrono::milliseconds quiet_;
  const std::function<void()> on_idle_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::chrono::steady_clock::time_point> due_;
  bool stopping_ = false;
  std::thread thread_{&IdleTimer::Run, this};
};

}  // namespace agentjail
