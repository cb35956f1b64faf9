#pragma once

#include "daemon/agents/agent_files.h"
#include "policy/agents/pin.h"

namespace agentjail::agents {

// The canonical path at which the agent finds its state directory.
std::string ShownStatePath(const Preparation& preparation, const StateRecord& record);

// Replaces the agent's state directory with a private one. It holds the real subdirectories, and
// copies of the small files: agents save those by renaming, which a mount on the file would refuse.
// A trigger that the sandbox makes there stays there. With no sandbox, links stand in for mounts.
void ShowState(const Preparation& preparation, const Pin& pin, AgentFiles& files);

}  // namespace agentjail::agents
