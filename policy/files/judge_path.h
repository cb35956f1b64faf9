#pragma once

#include <string>
#include <string_view>

#include "policy/files/sensitive_names.h"
#include "policy/spec.h"

namespace agentjail {

struct PathVerdict {
  bool allowed = false;
  std::string path;  // Canonical.
  PathRule rule;
  std::string reason;  // A sentence without its full stop.
  std::string remedy;  // The `agentjailctl allow` line for a refusal; empty if nothing lifts it.
};

// What the kernel answers for `path`, which is absolute. Links are followed.
PathVerdict JudgePath(const Spec& spec, const Host& host, std::string_view path, Access wanted);

}  // namespace agentjail
