#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/host.h"
#include "policy/spec.h"

// Runs the user's own programs outside the sandbox, from "/" and with the launch's environment.
// Nothing runs from a path that the sandbox can write. `spec` has its file rules.
namespace agentjail {

// Whether the sandbox can change what is found at `path`.
bool SandboxControls(const Spec& spec, const Host& host, std::string_view path);

// The launch's environment, less each entry of PATH and its like that the sandbox can write.
Environment WithoutWritableSearchPaths(const Spec& spec, const Host& host);

// Returns what the program prints. Throws UserError if it fails or takes ten seconds.
std::string AskOutside(const Spec& spec, const Host& host, const std::vector<std::string>& argv,
                       std::string_view input = {});

// Leaves the program running. Throws UserError if it cannot start.
void StartOutside(const Spec& spec, const Host& host, const std::vector<std::string>& argv);

}  // namespace agentjail
