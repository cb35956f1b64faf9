#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/sessions/workspace.h"

namespace agentjail::sessions {

// The SHA-256, in hex, that the text of a Git LFS pointer names; empty if it is none.
std::string LfsObjectNamedBy(std::string_view text);

// The Git LFS objects of one repository, in the session and in the project. Each is a file that is
// named for its SHA-256, and counts only if it has that.
class LfsStores {
 public:
  LfsStores(Workspace& workspace, const Repository& repository);

  // Those that only the session has.
  struct News {
    std::vector<std::string> whole;
    std::vector<std::string> damaged;
  };
  News FindNew();

  void CopyToProject(const std::string& object);
  std::optional<std::string> Read(const std::string& object);

 private:
  UniqueFd OpenSessions(const std::string& object);

  Tree& work_;
  std::string sessions_;  // In `work_`.
  std::string users_;
};

}  // namespace agentjail::sessions
