#include "client/ctl/times.h"

#include <array>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <map>
#include <optional>

#include "base/error.h"

namespace agentjail::ctl {
namespace {

constexpr int64_t kMicroseconds = 1000000;

std::optional<int64_t> ParseAge(const std::string& text) {
  static const std::map<std::string, double, std::less<>> units = {
      {"ms", 0.001}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
  double seconds = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t unit = text.find_first_not_of("0123456789.", at);
    if (unit == at || unit == std::string::npos) return std::nullopt;
    const size_t end = std::min(text.find_first_of("0123456789", unit), text.size());
    const auto found = units.find(text.substr(unit, end - unit));
    if (found == units.end()) return std::nullopt;
    seconds += std::strtod(text.substr(at, unit - at).c_str(), nullptr) * found->second;
    at = end;
  }
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<int64_t>(std::max(now.count() - seconds, 1.0) * kMicroseconds);
}

std::optional<int64_t> ParseDate(const std::string& text, const char* format) {
  std::tm parts = {.tm_isdst = -1};
  const char* end = strptime(text.c_str(), format, &parts);
  if (end == nullptr) return std::nullopt;
  const std::chrono::year_month_day date(std::chrono::year(parts.tm_year + 1900),
                                         std::chrono::month(parts.tm_mon + 1),
                                         std::chrono::day(parts.tm_mday));
  if (!date.ok()) return std::nullopt;
  std::string rest = end;
  int64_t fraction = 0;
  if (rest.starts_with('.')) {
    const size_t digits = std::min(rest.find_first_not_of("0123456789", 1), rest.size());
    fraction = std::stol((rest.substr(1, digits - 1) + "000000").substr(0, 6));
    rest.erase(0, digits);
  }
  if (rest.empty()) return std::mktime(&parts) * kMicroseconds + fraction;
  std::tm zone = {};
  end = strptime(rest.c_str(), "%z", &zone);
  if (end == nullptr || *end != '\0') return std::nullopt;
  return (timegm(&parts) - zone.tm_gmtoff) * kMicroseconds + fraction;
}

std::string FormatTime(int64_t time, const char* format, bool utc) {
  const std::time_t seconds = time / kMicroseconds;
  std::tm parts = {};
  (utc ? gmtime_r : localtime_r)(&seconds, &parts);
  std::array<char, 64> text;
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace

int64_t ParseMoment(const std::string& text) {
  if (const auto moment = ParseAge(text)) return *moment;
  for (const char* format : {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F"}) {
    if (const auto moment = ParseDate(text, format)) return *moment;
  }
  throw UserError("'" + text + "' is not a time; write an age such as 10m, 2h or 7d, or a date " +
                  "such as 2026-01-31 or 2026-01-31T09:00:00Z");
}

std::string UtcTime(int64_t time) {
  const std::string fraction = std::to_string(kMicroseconds + time % kMicroseconds).substr(1);
  return FormatTime(time, "%FT%T.", true) + fraction + "Z";
}

std::string LocalTime(int64_t time) { return FormatTime(time, "%F %T", false); }

}  // namespace agentjail::ctl
