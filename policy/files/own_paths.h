#pragma once

#include <string>
#include <string_view>

#include "policy/files/rule_builder.h"

// The directories that a sandbox without mounts has of its own. The daemon makes and removes them.
namespace agentjail {

// A writable, empty directory. Returns its path.
std::string AddOwnDirectory(RuleBuilder& rules, std::string_view name);

// The directory of generated files and of the daemon's sockets.
void AddInsideDirectory(RuleBuilder& rules);

// The one that is for temporary files.
std::string OwnTemporaryDirectory(const Spec& spec);

}  // namespace agentjail
