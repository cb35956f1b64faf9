#pragma once

#include <span>
#include <string>

namespace agentjail {

// Execs the command with the permissions that it declares; returns only if nothing is to run.
int RunPermish(std::span<const std::string> arguments);

}  // namespace agentjail
