#pragma once

#include "policy/shell/syntax.h"
#include "policy/spec.h"

namespace agentjail::rules {

// Whether `script` is nothing but permish calls whose flags the policy lists as safe.
bool IsSafePermishLine(const shell::Command& script, const Spec& spec);

}  // namespace agentjail::rules
