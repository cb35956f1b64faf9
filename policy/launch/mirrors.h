#pragma once

#include <map>
#include <string>
#include <vector>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

using Mirrors = std::map<std::string, std::vector<DirectoryEntry>, std::less<>>;

// The read-only directories that the sandbox sees as a tmpfs of binds, with their entries. Only
// there can a secret that appears later stay hidden, or a mount point be made without a trace.
Mirrors ChooseMirrors(const Spec& spec, const FileRules& files, const Host& host);

}  // namespace agentjail
