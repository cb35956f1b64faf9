#include "daemon/web/activity.h"

#include <algorithm>
#include <limits>

namespace agentjail::web {
namespace {

using Counted = AuditIndex::Counted;

constexpr int64_t kMostSteps = 40;
constexpr int64_t kFewestSteps = 12;
constexpr size_t kHostsCharted = 8;
constexpr size_t kRefusedHostsCharted = 4;
constexpr int64_t kDay = 86400;
constexpr int64_t kRoundSteps[] = {1,   2,   5,    10,   15,   30,    60,    120,   300,
                                   600, 900, 1800, 3600, 7200, 10800, 21600, 43200, kDay};

// Sets `start` and `step`, and returns the number of steps.
size_t DivideTime(int64_t first, int64_t last, Charts& charts) {
  const int64_t needed = (last - first) / kMostSteps + 1;
  const auto* round = std::ranges::lower_bound(kRoundSteps, needed);
  charts.step = round != std::end(kRoundSteps) ? *round : (needed / kDay + 1) * kDay;
  charts.start = first / charts.step * charts.step;
  return std::max((last - charts.start) / charts.step + 1, kFewestSteps);
}

struct HostTotal {
  uint32_t host = 0;
  int64_t all = 0;
  int64_t refused = 0;
};

// A few places go to refused hosts, which busy ones would otherwise crowd out.
void KeepNotableHosts(std::vector<HostTotal>& totals) {
  std::ranges::stable_sort(totals, std::greater(), &HostTotal::refused);
  auto rest = totals.begin();
  for (size_t kept = 0; kept < kRefusedHostsCharted && rest != totals.end() && rest->refused > 0;
       ++kept) {
    ++rest;
  }
  std::ranges::stable_sort(rest, totals.end(), std::greater(), &HostTotal::all);
  totals.resize(std::min(totals.size(), kHostsCharted));
}

}  // namespace

std::vector<SandboxActivity> ActivityBySandbox(const AuditIndex& index) {
  std::vector<SandboxActivity> all(index.sandboxes().size());
  for (const AuditIndex::Row& row : index.rows()) {
    SandboxActivity& activity = all[row.sandbox];
    if (activity.newest_row == 0) {
      activity.id = index.sandboxes()[row.sandbox];
      activity.first = row.second;
    }
    activity.newest_row = std::max(activity.newest_row, row.id);
    activity.first = std::min<int64_t>(activity.first, row.second);
    activity.last = std::max<int64_t>(activity.last, row.second);
    if (row.kind == AuditIndex::Kind::kLaunch) activity.launch_row = row.id;
    if (row.kind == AuditIndex::Kind::kExit) activity.exit_row = row.id;
    if (row.kind == AuditIndex::Kind::kToolCall) ++activity.calls;
    if (row.verdict == Counted::kDeny) ++activity.refusals;
  }
  std::erase_if(all, [](const SandboxActivity& activity) { return activity.newest_row == 0; });
  std::ranges::sort(all, std::greater(), &SandboxActivity::newest_row);
  return all;
}

Charts ChartActivity(const AuditIndex& index, const std::optional<std::string>& sandbox,
                     int64_t since, int64_t now) {
  constexpr uint32_t kUnknown = std::numeric_limits<uint32_t>::max();
  const uint32_t number = sandbox ? index.sandboxes().Find(*sandbox).value_or(kUnknown) : kUnknown;
  const auto is_wanted = [&](const auto& row) {
    return (!sandbox || number == row.sandbox) && row.second >= since;
  };
  int64_t first = since != 0 ? std::min(since, now) : std::numeric_limits<int64_t>::max();
  int64_t last = since != 0 ? now : 0;
  std::vector<HostTotal> totals(index.hosts().size());
  for (const AuditIndex::Row& row : index.rows()) {
    if (!is_wanted(row)) continue;
    first = std::min<int64_t>(first, row.second);
    last = std::max<int64_t>(last, row.second);
    HostTotal& total = totals[row.host];
    total = {row.host, total.all + 1, total.refused + (row.verdict == Counted::kDeny ? 1 : 0)};
  }
  if (last < first) first = last = now;
  std::erase_if(totals, [](const HostTotal& total) { return total.host == 0; });

  Charts charts{.host_count = std::ssize(totals)};
  const Series zeros(DivideTime(first, last, charts));
  charts.allow = charts.ask = charts.deny = charts.input = charts.output = charts.cached = zeros;
  KeepNotableHosts(totals);
  charts.hosts.reserve(totals.size());
  std::vector<HostSeries*> charted(index.hosts().size());
  for (const HostTotal& total : totals) {
    charted[total.host] =
        &charts.hosts.emplace_back(HostSeries{index.hosts()[total.host], zeros, zeros});
  }
  for (const AuditIndex::Row& row : index.rows()) {
    if (!is_wanted(row)) continue;
    const int64_t step = (row.second - charts.start) / charts.step;
    if (row.verdict == Counted::kAllow) ++charts.allow[step];
    if (row.verdict == Counted::kAsk) ++charts.ask[step];
    if (row.verdict == Counted::kDeny) ++charts.deny[step];
    if (HostSeries* host = charted[row.host]) {
      ++(row.verdict == Counted::kDeny ? host->deny : host->allow)[step];
    }
  }
  for (const AuditIndex::ModelCall& call : index.model_calls()) {
    if (!is_wanted(call)) continue;
    const int64_t step = (call.second - charts.start) / charts.step;
    charts.input[step] += call.input;
    charts.output[step] += call.output;
    charts.cached[step] += call.cached;
    ++charts.model_calls;
  }
  return charts;
}

}  // namespace agentjail::web
