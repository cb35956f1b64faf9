#pragma once

#include <string>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

namespace v1 {
class ToolCall;
}

enum class Verdict { kAllow, kAsk, kDeny };  // Strictest last.

inline const char* VerdictName(Verdict verdict) {
  return verdict == Verdict::kAllow ? "allow" : verdict == Verdict::kAsk ? "ask" : "deny";
}

struct Decision {
  Verdict verdict = Verdict::kAllow;
  std::string rule;
  std::string reason;          // For the model: what was refused, and what to do instead.
  bool approve = false;        // An allowed call that may also skip the agent's own prompt.
  bool changes_files = false;  // It names a file to write, move or remove.
};

// What the hook answers for `call`. Deny beats ask beats allow.
Decision Judge(const v1::ToolCall& call, const Spec& spec, const Host& host);

}  // namespace agentjail
