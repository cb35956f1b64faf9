#pragma once

#include <memory>
#include <vector>

#include "daemon/agents/project_view.h"
#include "daemon/agents/write_back.h"

namespace agentjail::agents {

// Saves each file as it changes, so that a crash loses nothing and other sessions see a new login.
std::unique_ptr<Companion> MakeSaver(std::unique_ptr<WriteBack> write_back,
                                     std::vector<MadeDirectory> made);

}  // namespace agentjail::agents
