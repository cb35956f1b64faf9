#pragma once

#include <string>

#include "base/unique_fd.h"

// Socket activation: systemd listens on the control socket, and starts the daemon for the first
// client.
namespace agentjail {

// In the state directory. The serving process takes a service manager's socket here.
inline constexpr char kLendingSocket[] = "lending.sock";

// The listening socket that a service manager passed by LISTEN_FDS, if one did. Throws UserError if
// clients of `control_socket` would not reach it. Call it before anything is opened.
UniqueFd TakeActivatedSocket(const std::string& control_socket);

// For a daemon that holds the lock and was passed no socket. Throws UserError if another program
// listens there: taking its path would end activation.
void RefuseToDisplaceManager(const std::string& control_socket);

// Gives `listener` to a daemon that ran before the manager listened, and may have live sandboxes.
// Returns false if none is there to take it.
bool LendSocket(const std::string& state_directory, int listener);

}  // namespace agentjail
