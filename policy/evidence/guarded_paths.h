#pragma once

#include <string>

#include "policy/spec.h"

namespace agentjail {

// Why no tool should propose to grant the canonical `path`, or empty. A person still may: this is
// stricter than the sandbox, since the agent chooses what it is refused.
std::string ObjectionToGrant(const Spec& spec, const Host& host, const std::string& path,
                             Access wanted);

}  // namespace agentjail
