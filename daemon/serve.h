#pragma once

#include <string>

namespace agentjail {

// The serving process, which the keeper starts. Returns its exit status.
int RunServer(const std::string& home);

}  // namespace agentjail
