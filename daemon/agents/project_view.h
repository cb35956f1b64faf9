#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/agents/write_back.h"

namespace agentjail::agents {

// A directory made only so that it can be mounted read-only. Sandboxes share it.
class MadeDirectory {
 public:
  explicit MadeDirectory(std::string path);

  // The last sandbox to leave removes it, if it is still empty.
  void Leave();

 private:
  std::shared_ptr<const std::string> path_;
};

// Makes the agent's own settings directories in the project read-only, making those that are
// absent. Its local settings, where "don't ask again" goes, become a private copy.
std::vector<MadeDirectory> ShowProjectSettings(const Preparation& preparation,
                                               const Profile& profile, WriteBack& write_back);

}  // namespace agentjail::agents
