#pragma once

#include <string>
#include <vector>

namespace agentjail::ctl {

// Reads the arguments and runs the command. Returns the exit status, which is 2 for bad usage.
int RunCommandLine(const std::vector<std::string>& arguments);

}  // namespace agentjail::ctl
