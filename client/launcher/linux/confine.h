#pragma once

#include "client/launcher/handover.h"
#include "client/launcher/linux/namespaces.h"
#include "proto/spec.pb.h"

namespace agentjail {

// The first half of confinement, which needs nothing else from the spec. With a PID namespace it
// returns in a child. Returns why the kernel refuses, with the process unchanged, or "".
std::string EnterNamespaces(Namespaces wanted);

// The second half: confines this process for good. If either throws, exit: never exec the command.
void Confine(const v1::SandboxSpec& spec, Handover& handover);

// The same inside another sandbox, where the daemon has mapped the IDs and built the tree.
void ConfineNested(const v1::SandboxSpec& spec);

}  // namespace agentjail
