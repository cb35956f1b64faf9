#pragma once

#include "client/launcher/handover.h"
#include "proto/spec.pb.h"

// The landlock tier. Both return in a confined descendant of the calling process.
namespace agentjail {

void ConfineInPlace(const v1::SandboxSpec& spec, Handover& handover);

// For permish inside a sandbox of this tier.
void NarrowInPlace(const v1::SandboxSpec& spec);

}  // namespace agentjail
