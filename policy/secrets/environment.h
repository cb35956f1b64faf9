#pragma once

#include <string_view>

#include "policy/spec.h"

namespace agentjail {

// Removes from Spec::environment the secrets that the launch had, with a notice that names them,
// and the variables that point at sockets out of reach. What an earlier step changed stays.
void FilterEnvironment(Spec& spec);

// Whether `secrets.env_passthrough` lets the variable's real value in.
bool IsPassedThrough(const SecretPolicy& policy, std::string_view name);

}  // namespace agentjail
