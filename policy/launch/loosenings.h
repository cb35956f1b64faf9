#pragma once

#include "policy/spec.h"

// Notices for the variables of a launch that open something: a shell's start-up file or a project's
// .envrc may have set one without the user's knowledge. Settings::loosenings has those that set a
// policy key.
namespace agentjail {

void NoteLandlockLimit(Spec& spec, int kernel_abi);

// Call once the network is planned.
void NoteOpenedHosts(Spec& spec);

}  // namespace agentjail
