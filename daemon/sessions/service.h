#pragma once

#include "daemon/rpc/services.h"

namespace agentjail {

class Sessions;

std::unique_ptr<grpc::Service> MakeSessionService(Sessions& sessions, Gate& gate);

}  // namespace agentjail
