#include "daemon/rpc/throttle.h"

#include <algorithm>

namespace agentjail {

void Allowance::Spend(double amount, Clock::time_point now) {
  if (counted_ != Clock::time_point()) {
    const std::chrono::duration<double> passed = now - counted_;
    balance_ = std::min(burst_, balance_ + passed.count() * per_second_);
  }
  balance_ = std::max(balance_ - amount, -kMaxDebtSeconds * per_second_);
  counted_ = now;
}

Allowance::Clock::time_point Allowance::SolventAt() const {
  if (balance_ >= 0) return {};
  return counted_ +
         std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(-balance_ / per_second_));
}

Throttle::Throttle(const Limits& limits)
    : longest_turn_(limits.longest_turn),
      cpu_(limits.burst.cpu_seconds, limits.per_second.cpu_seconds),
      audit_(limits.burst.audit_bytes, limits.per_second.audit_bytes) {}

Throttle::Turn Throttle::Begin() {
  const std::lock_guard next_in_line(entrance_);
  std::unique_lock lock(mutex_);
  for (bool delayed = false; !closed_;) {
    const auto now = Allowance::Clock::now();
    const auto solvent = std::max(cpu_.SolventAt(), audit_.SolventAt());
    if (now >= solvent && now >= taken_until_) {
      taken_until_ = now + longest_turn_;
      return {++turns_, delayed};
    }
    delayed = delayed || now < solvent;
    changed_.wait_until(lock, std::max(solvent, taken_until_));
  }
  return {};
}

void Throttle::End(const Turn& turn, const Cost& cost) {
  const std::lock_guard lock(mutex_);
  const auto now = Allowance::Clock::now();
  cpu_.Spend(cost.cpu_seconds, now);
  audit_.Spend(cost.audit_bytes, now);
  if (turn.number != turns_) return;
  taken_until_ = {};
  changed_.notify_one();
}

void Throttle::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_one();
}

}  // namespace agentjail
