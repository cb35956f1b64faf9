#include "daemon/host/clocks.h"

#include <fstream>

#include "base/clock.h"

namespace agentjail {

ClockReading ReadClocks() {
  ClockReading now{.date = MicrosecondsNow()};
  if (double seconds = 0; std::ifstream("/proc/uptime") >> seconds) {
    now.uptime = static_cast<int64_t>(seconds * 1e6);
    std::ifstream("/proc/sys/kernel/random/boot_id") >> now.boot;
  }
  return now;
}

}  // namespace agentjail
