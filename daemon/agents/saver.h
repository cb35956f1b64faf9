#pragma once

#include <memory>

#include "daemon/agents/agent_files.h"

namespace agentjail::agents {

// Saves each file as it changes, so that a crash loses nothing and other sessions see a new login.
std::unique_ptr<Companion> MakeSaver(const Preparation& preparation, AgentFiles files);

}  // namespace agentjail::agents
