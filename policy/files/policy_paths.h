#pragma once

#include "policy/files/rule_builder.h"

// The policy's `file.*` keys as rules.
namespace agentjail {

// `read_write`, `read_only`, `sockets` and `devices`.
void AddPolicyGrants(RuleBuilder& rules);

// `deny` and `extra_deny`, from the layers that a user controls. Call after every grant.
void AddPolicyDenials(RuleBuilder& rules);

// The managed layer's `deny`, `extra_deny` and `read_only`: nothing beneath them reaches further.
void AddManagedFloor(RuleBuilder& rules);

}  // namespace agentjail
