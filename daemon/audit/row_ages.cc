#include "daemon/audit/row_ages.h"

#include <algorithm>
#include <map>
#include <optional>

namespace agentjail {
namespace {

constexpr int64_t kMicrosecondsInHour = 3'600'000'000;

// The rows up to `last_row` were there when the log had run for `elapsed`.
struct AgeMark {
  int64_t last_row = 0;
  int64_t elapsed = 0;
  ClockReading clocks;
};

int64_t TimeBetween(const ClockReading& then, const ClockReading& now, int64_t max_age) {
  const int64_t by_date = now.date - then.date;
  if (!now.boot.empty() && now.boot == then.boot && now.uptime >= then.uptime) {
    return std::clamp<int64_t>(by_date, 0, now.uptime - then.uptime);
  }
  // Across a reboot there is only the date, and a long pause looks just like a wrong clock. A small
  // step back counts too, so that a clock which is wrong at every other boot gains nothing.
  return std::abs(by_date) <= max_age / 10 ? by_date : 0;
}

std::optional<AgeMark> NewestMark(Database& database) {
  Statement newest(database,
                   "SELECT last_row, elapsed, date, boot, uptime FROM ages ORDER BY id DESC");
  if (!newest.Step()) return std::nullopt;
  return AgeMark{newest.Integer(0),
                 newest.Integer(1),
                 {newest.Integer(2), newest.Bytes(3), newest.Integer(4)}};
}

// The rows from before the first mark have only their dates: this gives one for each hour, by ID.
std::map<int64_t, int64_t> SampleDates(Database& database) {
  std::map<int64_t, int64_t> dates;
  for (int64_t from = INT64_MIN / 4;;) {
    Statement next(database,
                   "SELECT id, time FROM events WHERE time BETWEEN ? AND ? ORDER BY time");
    if (!next.Bind(from).Bind(INT64_MAX / 4).Step()) return dates;
    dates[next.Integer(0)] = next.Integer(1);
    from = next.Integer(1) + kMicrosecondsInHour;
  }
}

}  // namespace

int64_t LastExpiredRow(Database& database, std::chrono::seconds max_age, const ClockReading& now) {
  const int64_t limit = std::chrono::microseconds(max_age).count();
  Transaction transaction(database);
  Statement insert(database,
                   "INSERT INTO ages (last_row, elapsed, date, boot, uptime) VALUES (?,?,?,?,?)");
  std::optional<AgeMark> mark = NewestMark(database);
  const auto add_mark = [&](int64_t last_row, const ClockReading& clocks) {
    const int64_t elapsed = mark ? mark->elapsed + TimeBetween(mark->clocks, clocks, limit) : 0;
    mark = {last_row, elapsed, clocks};
    insert.Bind(last_row).Bind(elapsed).Bind(clocks.date).Bind(clocks.boot).Bind(clocks.uptime);
    insert.Step();
    return elapsed;
  };
  if (!mark) {
    for (const auto& [id, date] : SampleDates(database)) add_mark(id, {.date = date});
  }
  database.Execute("DELETE FROM ages WHERE last_row <= (SELECT id FROM pruned)");
  const int64_t elapsed = add_mark(database.Integer("SELECT max(id) FROM events"), now);
  const int64_t expired = database.Integer("SELECT max(last_row) FROM ages WHERE elapsed < " +
                                           std::to_string(elapsed - limit));
  transaction.Commit();
  return expired;
}

}  // namespace agentjail
