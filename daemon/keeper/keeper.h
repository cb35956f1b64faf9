#pragma once

#include <string>

namespace agentjail {

// The parent of the serving process. It holds the lock, the listening sockets and the descriptors
// of live sandboxes, and does nothing else, so that a crash or a restart loses none of them.
// Standard error is closed once the daemon serves. Returns when the daemon is stopped.
int RunKeeper(const std::string& state_directory);

// The same, for a serving process that is this one's parent and has lost its keeper.
int AdoptServer(const std::string& state_directory);

}  // namespace agentjail
