#pragma once

#include <vector>

#include "daemon/agents/placeholder.h"
#include "daemon/agents/state_record.h"
#include "daemon/sandbox/companion.h"

namespace agentjail::agents {

// What a launch sets up to give the sandbox its view of the agent's files.
struct AgentFiles {
  StateRecord record;
  std::vector<Placeholder> placeholders;  // In the order of their removal.
  std::vector<UniqueFd> held;             // Open for as long as the sandbox lives.
};

// Whether this preparation is the one that makes the sandbox's files.
inline bool MakesFiles(const Preparation& preparation) {
  return !preparation.describe_only && !preparation.resumed;
}

}  // namespace agentjail::agents
