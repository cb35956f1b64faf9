#include "daemon/host/clocks.h"

#include <sys/sysctl.h>

#include <ctime>

#include "base/clock.h"

namespace agentjail {

ClockReading ReadClocks() {
  char boot[64] = {};
  size_t size = sizeof boot - 1;
  sysctlbyname("kern.bootsessionuuid", boot, &size, nullptr, 0);
  timespec uptime{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &uptime);  // Here it goes on during sleep.
  return {MicrosecondsNow(), boot, uptime.tv_sec * 1'000'000 + uptime.tv_nsec / 1000};
}

}  // namespace agentjail
