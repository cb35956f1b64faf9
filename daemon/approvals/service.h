#pragma once

#include "daemon/rpc/services.h"

namespace agentjail {

std::unique_ptr<grpc::Service> MakeApprovalService(Approvals& approvals, Gate& gate);

}  // namespace agentjail
