#pragma once

#include <set>
#include <string>
#include <string_view>

#include "policy/agents/profile.h"

namespace agentjail::agents {

// What becomes of an entry of the agent's state directory.
enum class Role {
  kState,       // Writable, and saved.
  kDatabase,    // The same, but SQLite's files must be shared rather than copied.
  kSettings,    // A copy, whose harmless keys are saved.
  kTrigger,     // Read-only; if the sandbox makes it, it is not saved.
  kDisposable,  // The sandbox has its own.
};

class StateLayout {
 public:
  // Reads the agent's settings: what they refer to in `directory` may be a hook's script.
  StateLayout(const Profile& profile, const Host& host, const std::string& directory);

  Role RoleOf(std::string_view name, const Node& node) const;

  // Whether the profile names it as state.
  bool IsListed(std::string_view name) const;

  bool IsRoutine(std::string_view path) const;

 private:
  const Profile& profile_;
  std::set<std::string, std::less<>> referenced_;
};

}  // namespace agentjail::agents
