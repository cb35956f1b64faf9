#pragma once

#include "daemon/agents/agent_files.h"

namespace agentjail::agents {

// Makes the agent's own settings directories in the project read-only, making those that are
// absent. They are the real directories, so git sees inside what it sees outside. Only the local
// settings, where "don't ask again" goes, are a private copy.
void ShowProjectSettings(const Preparation& preparation, AgentFiles& files);

}  // namespace agentjail::agents
