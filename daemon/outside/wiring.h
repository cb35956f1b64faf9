#pragma once

#include "daemon/sandbox/companion.h"

namespace agentjail::outside {

// Leads the sandbox to the bridges with no change to the user's configuration: an agent's MCP
// server by its name, and any other server and the clipboard by stand-ins on PATH.
void WireUp(Preparation& preparation);

}  // namespace agentjail::outside
