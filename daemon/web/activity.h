#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/web/audit_index.h"

// Sums over the index. Times are seconds since 1970.
namespace agentjail::web {

struct SandboxActivity {
  std::string id;
  int64_t launch_row = 0;  // 0 if there is none, like the next two.
  int64_t exit_row = 0;
  int64_t newest_row = 0;
  int64_t first = 0;
  int64_t last = 0;
  int64_t calls = 0;
  int64_t refusals = 0;
};

// The most recently active first.
std::vector<SandboxActivity> ActivityBySandbox(const AuditIndex& index);

// One count for each step of time.
using Series = std::vector<int64_t>;

struct HostSeries {
  std::string name;
  Series allow;
  Series deny;
};

struct Charts {
  int64_t start = 0;
  int64_t step = 1;
  Series allow, ask, deny;
  Series input, output, cached;
  int64_t model_calls = 0;
  int64_t host_count = 0;
  std::vector<HostSeries> hosts;  // The busiest, and those refused most.
};

// From `since` to `now`; if `since` is 0, from the first row to the last.
Charts ChartActivity(const AuditIndex& index, const std::optional<std::string>& sandbox,
                     int64_t since, int64_t now);

}  // namespace agentjail::web
