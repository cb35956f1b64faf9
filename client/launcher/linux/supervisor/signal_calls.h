#pragma once

#include "client/launcher/linux/supervisor/domains.h"

namespace agentjail::supervisor {

// Keeps signals, and changes to another process's limits, within the caller's domain. Returns
// false for any other call.
bool ServeSignalCall(const Call& call, const Rights& rights);

}  // namespace agentjail::supervisor
