#pragma once

#include <string>

#include "policy/spec.h"

namespace agentjail {

// The BPF program that the launcher installs.
std::string SyscallFilter(const Spec& spec);

}  // namespace agentjail
