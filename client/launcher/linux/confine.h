#pragma once

#include "client/launcher/handover.h"
#include "proto/spec.pb.h"

namespace agentjail {

// Confines this process for good, in namespaces that Unshare made and MapIds mapped. If it
// throws, exit: never exec the command.
void Confine(const v1::SandboxSpec& spec, Handover& handover);

// The same inside another sandbox, where the daemon has mapped the IDs and built the tree.
void ConfineNested(const v1::SandboxSpec& spec);

}  // namespace agentjail
