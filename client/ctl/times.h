#pragma once

#include <cstdint>
#include <string>

// Times are microseconds since 1970.
namespace agentjail::ctl {

// An age such as "90s" or "1h30m", or a date with an optional time and zone. Throws UserError.
int64_t ParseMoment(const std::string& text);

std::string UtcTime(int64_t time);  // RFC 3339.
std::string LocalTime(int64_t time);

}  // namespace agentjail::ctl
