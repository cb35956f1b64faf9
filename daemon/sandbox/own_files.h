#pragma once

#include "policy/spec.h"

namespace agentjail {

// Puts on disk the directories, generated files and links that a sandbox without mounts has.
void MakeOwnFiles(const Spec& spec);

}  // namespace agentjail
