#pragma once

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Whether `directory` is HOME, or somebody else's, as under sudo. Both paths are canonical.
bool IsHomeDirectory(const Host& host, const std::string& directory, const std::string& home);

// The root of the git work tree that holds `directory`, else `directory`. A repository at or
// above `home` is nobody's project.
std::string FindProject(const Host& host, const std::string& directory, const std::string& home);

// Fills `spec.files` for the shield, and adds notices.
void ResolveFiles(Spec& spec, const Host& host);

}  // namespace agentjail
