#pragma once

#include "base/environment.h"
#include "proto/pod.pb.h"

namespace agentjail::pod {

// Brings HOME up to date with the pod's Secret and the orders, and returns the launcher's
// variables.
Environment PrepareHome(const v1::PodOrders& orders);

}  // namespace agentjail::pod
