#pragma once

#include <memory>

#include "daemon/sandbox/companion.h"

namespace agentjail {

// Pins the hook, and gives the sandbox its view of the agent's files. The companion saves what the
// agent changes in them; it is null if there is nothing to save. Throws UserError, naming the
// setting, if something would turn the hook off.
std::unique_ptr<Companion> PrepareAgent(Preparation& preparation);

}  // namespace agentjail
