#pragma once

#include "policy/launch/mount_plan.h"
#include "policy/spec.h"
#include "proto/spec.pb.h"

namespace agentjail {

// All that a launcher needs but the ticket and the seccomp program.
v1::SandboxSpec ToWireSpec(const Spec& spec, const MountPlan& plan);

}  // namespace agentjail
