#pragma once

#include "daemon/rpc/services.h"

namespace agentjail {

// It has no thread, port or memory of its own until someone asks for the page.
std::unique_ptr<grpc::Service> MakeUiService(Daemon& daemon, Gate& gate);

}  // namespace agentjail
