#pragma once

#include <span>
#include <string>

#include "policy/config/layer.h"
#include "policy/config/policy.h"

namespace agentjail {

// Combines `layers`, which are in order. Leaves `rules` and `files` to the caller.
Policy BuildPolicy(std::span<const PolicyLayer> layers, const std::string& home);

}  // namespace agentjail
