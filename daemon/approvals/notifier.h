#pragma once

#include <string>

#include "daemon/approvals/request.h"
#include "policy/spec.h"

namespace agentjail {

// Shows a request on the desktop that the sandbox was launched from, if there is one.
void NotifyDesktop(const Spec& spec, const Host& host, const std::string& id,
                   const ApprovalRequest& request);

}  // namespace agentjail
