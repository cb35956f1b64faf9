#pragma once

#include <string>
#include <vector>

#include "client/ctl/doctor/guarantees.h"

namespace agentjail::ctl {

inline constexpr char kDeniedCommand[] = "git push --force origin main";

struct Evidence {
  const Guarantee* guarantee = nullptr;
  std::vector<std::string> stopped;   // Deeds that worked unconfined, and not in the sandbox.
  std::vector<std::string> possible;  // Deeds that worked in the sandbox.
  std::string why_untried;            // For a deed that is neither.
};

struct Proof {
  std::vector<Evidence> evidence;
  std::string work_problem;  // Empty if a sandboxed command can write its project.
  std::string hook_problem;  // Empty if the hook passes one call and denies kDeniedCommand.
};

// Tries every guarantee's actions unconfined and then in a real sandbox, each time in a new
// TrialHome. Call it before any thread starts. Throws if no sandbox starts.
Proof ProveGuarantees();

}  // namespace agentjail::ctl
