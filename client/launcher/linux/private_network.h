#pragma once

#include "proto/spec.pb.h"

namespace agentjail {

// Brings loopback up in a new network namespace, and sends the spec's routes and redirections.
void SetUpPrivateNetwork(const v1::Confinement& confinement);

}  // namespace agentjail
