#pragma once

#include <string>
#include <vector>

#include "policy/spec.h"

// The hosts of the user's npm registries. They come from HOME and never from the project. Both
// functions are safe on any thread.
namespace agentjail {

// For a launch, so it runs nothing: what ~/.npmrc and the variables say, and the last answer of
// AskRegistryHosts if the settings are still the same.
std::vector<std::string> KnownRegistryHosts(const Spec& spec);

// The same, after asking npm, pnpm and yarn if that answer is missing or old. This can take
// seconds. It needs `spec.files`, since it runs no program that the sandbox can change.
std::vector<std::string> AskRegistryHosts(const Spec& spec);

}  // namespace agentjail
