#pragma once

#include "daemon/agents/write_back.h"
#include "policy/agents/pin.h"

namespace agentjail::agents {

// Replaces the agent's state directory with a private one. It holds the real subdirectories, and
// copies of the small files: agents save those by renaming, which a mount on the file would refuse.
// A trigger that the sandbox makes there stays there. With no sandbox, links stand in for mounts.
void ShowState(const Preparation& preparation, const Profile& profile, const Pin& pin,
               WriteBack& write_back);

// Shows `stand_in`, read-only, in place of the directory `real`, with the real entries that it
// lacks.
void ShowWithAdditions(const Preparation& preparation, const std::string& real,
                       const std::string& stand_in, const std::set<std::string>& additions);

}  // namespace agentjail::agents
