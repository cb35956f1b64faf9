#pragma once

#include "base/error.h"
#include "policy/spec.h"

namespace agentjail {

namespace v1 {
class LaunchRequest;
}

// The launch can go ahead only with no sandbox, to which the user has not agreed. The message is
// the cause.
class ConsentNeeded : public UserError {
 public:
  using UserError::UserError;
};

// Sets the tier and the namespaces from the policy and what the launcher found, with a notice for
// anything less than the full tier. Throws UserError if the launch must not go ahead.
void ChooseTier(Spec& spec, const v1::LaunchRequest& request);

}  // namespace agentjail
