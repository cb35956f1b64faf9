#pragma once

#include <map>
#include <string>
#include <string_view>

#include "policy/agents/arguments.h"
#include "policy/agents/settings.h"

namespace agentjail::agents {

// Longer than the hook's own deadline: most agents run a call whose hook they gave up on.
inline constexpr int kHookTimeoutSeconds = 30;

// Wires the hook into one run of an agent. A profile changes the spec's arguments and environment,
// and lists here the files that those need.
struct Pin {
  using Files = std::map<std::string, std::string>;  // By relative path.

  Spec& spec;
  const Host& host;
  std::string directory;        // Where the agent will find `files`.
  std::string state_directory;  // The canonical path at which it will find its state.
  Files files;
  Files programs;     // Executable, in `directory` + "-bin".
  Files state_files;  // Read-only additions to the state directory.
  Files settings;     // What a settings file's copy starts as, if not as the real one.

  bool confined() const { return spec.tier != Tier::kNone; }

  // The hook's program and arguments.
  Arguments Hook() const;

  // The same as a shell command that exits with 2, and a message, however the hook fails.
  std::string FailClosedHook() const;

  // Points the provider's base URL variable at the gateway, if there is one.
  void UseGateway() const;

  // Stops the launch, since `setting` would leave the agent's calls unjudged.
  [[noreturn]] void Refuse(const std::string& setting, std::string_view remedy) const;

  // `name` in each directory from the launch's up to the project.
  std::vector<std::string> ProjectPaths(std::string_view name) const;
};

// Whether a base URL that the user set, if any, is only the provider's own.
bool IsStandardUrl(std::string_view url, std::string_view standard);

// An event's value in the format that Claude Code, Codex and Gemini CLI share.
Json HookGroups(Json hook);

}  // namespace agentjail::agents
