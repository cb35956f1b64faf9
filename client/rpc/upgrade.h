#pragma once

#include <string>

namespace agentjail {

// If the running daemon is older than this program, or its file was replaced, says so and has the
// keeper start the new one; live sandboxes carry on. If that fails, it warns and the old one
// serves.
void HandOverIfOutdated(const std::string& state_directory);

}  // namespace agentjail
