#pragma once

#include "proto/spec.pb.h"

namespace agentjail {

// Both are for a new network namespace.
void BringUpLoopback();
void SendNetlinkBatch(const v1::NetlinkBatch& batch);

}  // namespace agentjail
