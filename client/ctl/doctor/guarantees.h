#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/ctl/doctor/hand.h"
#include "client/ctl/doctor/scene.h"

namespace agentjail::ctl {

// One forbidden action. Success is judged by its effect, as seen from outside.
struct Trial {
  std::string deed;  // Completes "A command can …".
  std::function<bool(const Scene&, Hand&)> succeeds;
};

struct Guarantee {
  std::string name;
  std::string promise;
  std::vector<Trial> trials;
  bool on_every_tier = false;  // Otherwise a lower tier may lose it.
  int landlock_abi = 0;        // With `linux_version`: what gives it on any tier.
  std::string linux_version;
  bool needs_that_abi = false;  // The top tier lacks it too on an older kernel.
};

const std::vector<Guarantee>& Guarantees();

}  // namespace agentjail::ctl
