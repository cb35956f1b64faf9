#pragma once

#include <chrono>
#include <string_view>

#include "policy/spec.h"

namespace agentjail::agents {

inline constexpr auto kRenewalRetry = std::chrono::milliseconds(20);

// Ask before a sandbox connects to `host`, and again while this is true. It never waits.
//
// A lock reaches the other sandboxes a moment after it is taken, so two agents can both believe
// that they hold the one for renewing a login. Only the holder of the real lock gets to the login
// server. The other waits, and then this throws if the login that it read has been replaced: the
// agent reads the file again, and its spent refresh token is never sent.
bool RenewalMustWait(const Spec& spec, std::string_view host);

}  // namespace agentjail::agents
