#pragma once

#include <span>
#include <string>

// What a sandbox asks the daemon to do outside. Each returns the exit status, or throws ExitError.
namespace agentjail {

// `agentjail bypass --reason TEXT -- COMMAND...`
int RunBypass(std::span<const std::string> arguments);

// `agentjail outside NAME`: a server of `subprocesses.outside`, on standard input and output.
int RunOutsideServer(std::span<const std::string> arguments);

// `agentjail clipboard xclip|wl-paste ARGUMENT...`: stands in for that program.
int RunClipboard(std::span<const std::string> arguments);

}  // namespace agentjail
