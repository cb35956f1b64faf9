#pragma once

#include <string>

#include "policy/spec.h"

namespace agentjail {

// The spec for a person: what --profile-print and permish --explain show. It holds no value of a
// variable, and no content of a file.
std::string DescribeSpec(const Spec& spec);

}  // namespace agentjail
