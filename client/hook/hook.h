#pragma once

#include <span>
#include <string>

// Both take the arguments that follow the command's name, and return the exit status.
namespace agentjail {

// agentjail-hook: reads one event of an agent, asks the daemon, and answers in the agent's dialect.
int RunHook(std::span<const std::string> arguments);

// Prints whether the calling agent is confined.
int RunStatusline(std::span<const std::string> arguments);

}  // namespace agentjail
