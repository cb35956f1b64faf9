#pragma once

#include <span>
#include <string>

#include "policy/spec.h"

namespace agentjail {

// Writes to the terminal from which the sandbox was launched, if there is one. Never waits.
void TellTerminal(const Spec& spec, std::span<const std::string> lines);

}  // namespace agentjail
