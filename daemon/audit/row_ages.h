#pragma once

#include <chrono>
#include <cstdint>

#include "daemon/audit/database.h"
#include "daemon/host/clocks.h"

namespace agentjail {

// Returns the ID of the newest row that is known to be older than `max_age`, or 0.
//
// A row's own time cannot tell, since the clock may have been wrong then or be wrong now. The table
// `ages` instead adds up the time that has surely passed, and each call notes there how far the log
// had come by `now`.
int64_t LastExpiredRow(Database& database, std::chrono::seconds max_age, const ClockReading& now);

}  // namespace agentjail
