#pragma once

#include <memory>
#include <string>

#include "daemon/sessions/changes.h"
#include "policy/spec.h"

namespace agentjail::sessions {

// Withholds the triggers, at any depth and whatever the policy grants, and all else that a sandbox
// with `spec`, launched in `project` itself, could not write.
Guard MakeGuard(std::shared_ptr<const Spec> spec, std::string project);

// Whether git would obey the file at `path` as a repository's own, among the paths that `exists`.
bool ConfiguresBareRepository(const std::string& path,
                              const std::function<bool(const std::string&)>& exists);

}  // namespace agentjail::sessions
