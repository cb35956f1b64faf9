#pragma once

#include "proto/approval.pb.h"

namespace agentjail {

// Has the daemon run a command, and stands in for it: passes on input, output and signals, and ends
// as it did.
int RelayCommand(const v1::OutsideRequest& request);

}  // namespace agentjail
