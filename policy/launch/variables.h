#pragma once

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Tells git not to record a new branch's upstream in the project's read-only configuration, which
// would fail `git switch`. Call before ResolveFiles.
void SpareGitConfig(Spec& spec, const Host& host);

// Names the sandbox in its environment, and points TMPDIR and the like at places that it can write.
void SetSandboxVariables(Spec& spec, const Host& host);

}  // namespace agentjail
