#pragma once

#include "daemon/rpc/services.h"

namespace agentjail {

std::unique_ptr<grpc::Service> MakeCloudService(Daemon& daemon, Gate& gate);

}  // namespace agentjail
