#pragma once

#include <span>
#include <string>

#include "client/launcher/platform.h"
#include "client/launcher/shield_flags.h"

namespace agentjail {

// Execs the command in a sandbox; returns only if nothing is to run. `agent` is for kAgent.
int RunShield(ShieldForm form, const std::string& agent, std::span<const std::string> arguments);

}  // namespace agentjail
