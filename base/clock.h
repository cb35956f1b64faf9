#pragma once

#include <chrono>
#include <cstdint>

// Stored and sent times are microseconds since 1970.
namespace agentjail {

inline int64_t InMicroseconds(std::chrono::system_clock::time_point time) {
  return time.time_since_epoch() / std::chrono::microseconds(1);
}

inline int64_t MicrosecondsNow() { return InMicroseconds(std::chrono::system_clock::now()); }

}  // namespace agentjail
