#pragma once

#include <functional>

#include "base/unique_fd.h"
#include "daemon/network/async.h"

namespace agentjail::net {

// Serves a seccomp notification descriptor for listen(2). `on_listen` runs once a TCP socket
// listens and before the call returns, so a port is published by the time its server announces it.
Task<> ServeListenReports(UniqueFd notifications, std::function<void()> on_listen);

}  // namespace agentjail::net
