#pragma once

#include <cstdint>
#include <string>

namespace agentjail {

// The date, which anyone may set, beside a clock that nobody can. Times are in microseconds.
struct ClockReading {
  int64_t date = 0;    // Since 1970.
  std::string boot;    // Names this run of the kernel; empty if it does not tell.
  int64_t uptime = 0;  // Since then, sleep included.
};

ClockReading ReadClocks();

}  // namespace agentjail
