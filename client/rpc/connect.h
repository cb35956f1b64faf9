#pragma once

#include <string>

#include "client/rpc/call.h"

namespace agentjail {

namespace v1 {
class Context;
}

// Connects to the control socket, starting the daemon if none runs or it is out of date. Throws
// UserError if the state directory is unusable or the daemon cannot start.
DaemonConnection ConnectToControl();

// The same, but the socket is empty if no daemon runs. It starts no service either.
DaemonConnection ConnectToRunningControl();

// Throws DaemonUnreachable if nothing listens.
DaemonConnection ConnectToAgentSocket(const std::string& path);

// Fills in this process's directory and environment.
void DescribeCaller(v1::Context& context);

}  // namespace agentjail
