#pragma once

#include <span>
#include <string>
#include <string_view>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Fills in `agent`, `provider` and `mcp_*` if the command is an agent. `requested` is the name in
// `agentjail NAME`, or empty to tell from the program. Throws UserError for an unknown name.
void IdentifyAgent(Spec& spec, const Host& host, std::string_view requested);

namespace agents {

struct Pin;

using Names = std::span<const std::string_view>;

// A file that mixes preferences with keys that run commands.
struct SettingsFile {
  std::string_view name;

  // The keys whose changes reach the real file. Each is a dotted path of globs, and covers what is
  // beneath it; strings, in a list or not, count as keys. `$PROJECT` stands for the launch's
  // project, and a leading `!` excludes. The first match decides.
  Names harmless;
};

// What agentjail knows about one agent.
struct Profile {
  std::string_view name;
  Names programs;
  std::string_view package;  // Its directory beneath node_modules.

  // The state directory, and its entries by their globs. What is not listed is plain state.
  std::string_view state_name;      // In HOME.
  std::string_view state_variable;  // Moves it.
  bool variable_names_home = false;
  Names state;  // Made if absent, so that what the agent adds is saved as it goes. `/` ends a
                // directory.
  std::span<const SettingsFile> settings;
  Names triggers;
  Names disposable;  // Code that the agent generates and runs: each sandbox has its own.
  Names routine;     // What it makes in a trigger at each start, which is not worth a report.

  SettingsFile home_settings;   // Beside the state directory, or in it if that was moved.
  Names project_directories;    // Its settings in a project.
  SettingsFile local_settings;  // In the first of those.
  std::string_view worktrees;   // In it too; stays writable.
  Names setup_commands;         // Subcommands that add servers or plugins.

  void (*describe)(Spec& spec, const Host& host) = nullptr;  // The provider and the MCP servers.
  void (*pin)(Pin& pin) = nullptr;

  // Set if "ask" hangs the agent unless a person is there; tells whether one is.
  bool (*is_attended)(const Spec& spec) = nullptr;
};

extern const Profile kClaude;
extern const Profile kCodex;
extern const Profile kCopilot;
extern const Profile kCursor;
extern const Profile kGemini;

std::vector<std::string> ProfileNames();

// Null if there is none of that name.
const Profile* FindProfile(std::string_view name);

std::string StatePath(const Profile& profile, const Spec& spec);
std::string HomeSettingsPath(const Profile& profile, const Spec& spec);

}  // namespace agents
}  // namespace agentjail
