#pragma once

#include "policy/network/registry_report.h"
#include "policy/spec.h"

namespace agentjail {

// Runs the npm, pnpm and yarn on the launch's PATH, outside the sandbox and from HOME, to learn
// their registries. Returns false if the report is not worth keeping, since one was too slow.
bool AskPackageManagers(const Spec& spec, RegistryReport& report);

}  // namespace agentjail
