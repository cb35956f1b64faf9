#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "policy/agents/profile.h"

namespace agentjail::agents {

// Names in a sandbox's scratch directory. All that belongs to its agent's state starts alike.
inline constexpr char kScratchPrefix[] = "agent-";
inline constexpr char kRecordFile[] = "agent-state.json";
inline constexpr char kCopyHome[] = "agent-home";    // Holds the private state directory.
inline constexpr char kBaseFolder[] = "agent-base";  // Each copy as it was last saved.

// A settings file that the sandbox has its own copy of.
struct SettingsCopy {
  SettingsFile file;
  std::string real;  // Canonical.
  std::string copy;  // This and the next are relative to the scratch directory.
  std::string base;
};

// Something that a launch made in the project, and that goes with the last sandbox if it is unused.
struct PlaceholderPath {
  std::string path;
  std::string exclude;  // git's file in which a line was added to hide it, if any.
};

// All that is needed to save a sandbox's agent state, so that this works after a crash too.
struct StateRecord {
  const Profile* profile = nullptr;
  std::string sandbox;
  std::string real;                   // The state directory; canonical.
  std::string home_settings_lock;     // Where Profile::home_settings is locked outside.
  std::vector<std::string> projects;  // What `$PROJECT` stands for.
  std::vector<SettingsCopy> settings;
  std::map<std::string, std::string> linked_logins;  // By name: where the real link leads.
  std::set<std::string> shown;  // Entries that are the real ones, or ours, and so need no saving.
  std::vector<PlaceholderPath> placeholders;  // In the order of their removal.
};

void WriteStateRecord(const std::string& scratch_directory, const StateRecord& record);

// Nothing if there is none, or it is damaged. Throws UserError if it is from a later version.
std::optional<StateRecord> ReadStateRecord(const std::string& scratch_directory);

}  // namespace agentjail::agents
