#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/daemon.h"
#include "policy/files/path_rule.h"
#include "policy/network/judge_host.h"
#include "proto/control.pb.h"

namespace agentjail {

// Something that the policy decided, read back from the audit log so that it can be judged again.
struct PastAction {
  std::string kind;  // The audit's: hook, net or file.
  std::string subject;
  std::string verdict;  // What the policy said, before any person answered.
  std::string rule;

  bool confined = false;
  std::string directory;  // Where its sandbox was launched.
  std::string agent;
  v1::ToolCall call;              // For hook.
  Access wanted = Access::kNone;  // For file; kNone if the row does not say.
  std::string source;             // These two for net.
  std::string address;

  int64_t count = 0;  // Of identical rows.
  int64_t last_id = 0;
};

struct History {
  std::vector<PastAction> actions;  // In the order of their launch directories.
  bool complete = true;             // False if there were too many different ones.
};

History ReadHistory(Daemon& daemon, const v1::EvidenceQuery& query, bool refusals_only);

// Calls `judge` with the spec that a launch from the action's directory would get under `context`.
// Returns how many rows could have none, as when their project's policy is broken now.
int64_t ForEachWithSpec(Daemon& daemon, const History& history, const v1::Context& context,
                        const std::function<void(const PastAction&, const Spec&)>& judge);

// For a net action; it looks nothing up, and uses the recorded address.
HostVerdict JudgePastConnection(const PastAction& action, const Spec& spec);

}  // namespace agentjail
