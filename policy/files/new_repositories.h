#pragma once

#include <string>
#include <vector>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Finds the project's sensitive names and each `.git` in it, in one search.
NameSearch ProjectSearch(const Spec& spec);

// In repositories that came into the project after the launch: the hooks, and any configuration
// that names a program. Git would obey them outside, unasked.
std::vector<std::string> FindNewGitTriggers(const Spec& spec, const Host& host);

}  // namespace agentjail
