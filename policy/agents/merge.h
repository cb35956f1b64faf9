#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/agents/profile.h"

namespace agentjail::agents {

struct SettingsVersions {
  std::string_view base;  // The sandbox's copy, when it was last merged.
  std::string_view copy;  // The same, now.
  std::string_view real;  // The user's file, which others may have changed meanwhile.
};

struct Merge {
  std::string text;                         // The real file, with the harmless changes.
  std::map<std::string, std::string> held;  // The other changes: each key, and its value as JSON.
};

// `projects` are the paths that `$PROJECT` stands for. Throws UserError if a version is broken.
Merge MergeSettings(const SettingsFile& file, const SettingsVersions& versions,
                    const std::vector<std::string>& projects);

}  // namespace agentjail::agents
