#pragma once

#include "policy/spec.h"

namespace agentjail {

namespace v1 {
class LaunchRequest;
}

// Sets the tier and the namespaces from the policy and what the launcher found, with a notice for
// anything less than the full tier. Throws UserError if the launch must not go ahead.
void ChooseTier(Spec& spec, const v1::LaunchRequest& request);

}  // namespace agentjail
