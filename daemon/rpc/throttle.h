#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace agentjail {

// A store of some resource that refills at a steady rate. What is spent is known only afterwards,
// so it may run into debt.
class Allowance {
 public:
  using Clock = std::chrono::steady_clock;

  Allowance(double burst, double per_second)
      : burst_(burst), per_second_(per_second), balance_(burst) {}

  void Spend(double amount, Clock::time_point now);

  // When the debt is paid; in the past if there is none.
  Clock::time_point SolventAt() const;

  // Well within a hook's deadline, so that one costly call does not deny the next.
  static constexpr double kMaxDebtSeconds = 4;

 private:
  double burst_;
  double per_second_;
  double balance_;
  Clock::time_point counted_;
};

// One sandbox's share of the daemon. Its connections work one at a time, and wait while the sandbox
// has used more processor time or audit space than its share. Safe to call from any thread.
class Throttle {
 public:
  struct Cost {
    double cpu_seconds = 0;
    double audit_bytes = 0;
  };
  struct Limits {
    Cost burst = {1, 128 << 20};
    Cost per_second = {0.25, 32 << 10};

    // A call that waits for a person or a helper must not hold the others up.
    std::chrono::milliseconds longest_turn{50};
  };
  struct Turn {
    uint64_t number = 0;   // 0 once the throttle is closed.
    bool delayed = false;  // By debt, not only by another's turn.
  };

  explicit Throttle(const Limits& limits);

  // Waits. Each turn must be ended.
  Turn Begin();
  void End(const Turn& turn, const Cost& cost);

  // Nobody waits any more.
  void Close();

 private:
  const std::chrono::milliseconds longest_turn_;
  std::mutex entrance_;  // So that only the next in line wakes to look.
  std::mutex mutex_;
  std::condition_variable changed_;
  Allowance cpu_;
  Allowance audit_;
  uint64_t turns_ = 0;
  Allowance::Clock::time_point taken_until_;
  bool closed_ = false;
};

}  // namespace agentjail
