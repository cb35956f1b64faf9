#pragma once

#include <chrono>

namespace agentjail::pod {

using Clock = std::chrono::steady_clock;

// A session is idle while it has no input or output, makes no tool or model call, and uses less
// than a tenth of a core.
class Idleness {
 public:
  // A limit of 0 means never.
  explicit Idleness(std::chrono::seconds limit) : limit_(limit) {}

  void NoteActivity() { active_ = Clock::now(); }

  // Call about once a second.
  bool IsPastLimit();

 private:
  void SampleProcessor();

  const std::chrono::seconds limit_;
  Clock::time_point active_ = Clock::now();
  Clock::time_point sampled_ = Clock::now();
  double used_seconds_ = 0;
};

}  // namespace agentjail::pod
