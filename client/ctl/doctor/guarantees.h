#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/ctl/doctor/trial_home.h"
#include "client/ctl/doctor/trial_process.h"

namespace agentjail::ctl {

// One forbidden action. Success is judged by its effect, as seen from outside.
struct Trial {
  std::string deed;  // Completes "A command can …".
  std::function<bool(const TrialHome&, TrialProcess&)> succeeds;
};

struct Guarantee {
  std::string name;
  std::string promise;
  std::vector<Trial> trials;
  int landlock_abi = 0;  // Below it, no Linux tier keeps the promise.
  std::string remedy_on_old_kernel;
};

const std::vector<Guarantee>& Guarantees();

}  // namespace agentjail::ctl
