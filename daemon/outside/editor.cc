#include "daemon/outside/editor.h"

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "policy/agents/profile.h"
#include "policy/agents/settings.h"
#include "policy/network/host_pattern.h"

namespace agentjail::outside {
namespace {

constexpr size_t kMaxEditorLocks = 200;

// An editor is an MCP server on this machine's loopback, and gets its port as those do.
void OpenEditorPort(Spec& spec, uint16_t port) {
  spec.mcp_hosts.push_back(FormatHostPort("127.0.0.1", port));
}

// A lock outlives an editor that crashed, and something else may have its port by now.
bool EditorRuns(const nlohmann::json& lock) {
  const nlohmann::json& pid = MemberAt(lock, {"pid"});
  return !pid.is_number_integer() || (pid > 0 && kill(pid.get<pid_t>(), 0) == 0);
}

bool ShowsDirectory(const nlohmann::json& lock, const Spec& spec, const Host& host) {
  const nlohmann::json& folders = MemberAt(lock, {"workspaceFolders"});
  return std::any_of(folders.begin(), folders.end(), [&](const nlohmann::json& folder) {
    const std::string path = folder.is_string() ? folder.get<std::string>() : "";
    return path.starts_with('/') && Contains(ResolvePath(host, path).path, spec.directory);
  });
}

// Each editor leaves ~/.claude/ide/PORT.lock. A sandbox has its own copy of that directory, so it
// cannot forge one.
void ConnectClaude(Spec& spec, const Host& host) {
  const std::string locks = JoinPath(agents::StatePath(agents::kClaude, spec), "ide");
  const auto own_port = ParsePort(Lookup(spec.launch_environment, "CLAUDE_CODE_SSE_PORT"));
  for (const DirectoryEntry& entry : host.List(locks, kMaxEditorLocks)) {
    const auto port = ParsePort(std::string_view(entry.name).substr(0, entry.name.find('.')));
    if (!port || !entry.name.ends_with(".lock") || entry.kind != NodeKind::kFile) continue;
    const std::string path = JoinPath(locks, entry.name);
    nlohmann::json lock = agents::ReadSettings(host, path);
    if (!EditorRuns(lock) || (port != own_port && !ShowsDirectory(lock, spec, host))) continue;
    lock.erase("pid");  // The sandbox cannot signal it, and would take the editor for dead.
    OpenEditorPort(spec, *port);
    spec.requested_paths.push_back({.path = path,
                                    .access = Access::kRead,
                                    .path_class = PathClass::kAgentSettings,
                                    .source = "desktop.editor",
                                    .backing = Backing::kText,
                                    .content = lock.dump()});
  }
}

}  // namespace

void ConnectEditor(Preparation& preparation) {
  Spec& spec = preparation.spec;
  if (!spec.policy->desktop.editor || spec.tier == Tier::kNone) return;
  if (spec.agent == agents::kClaude.name) ConnectClaude(spec, preparation.host);
  // An editor sets these in its own terminal. Gemini CLI's other way, files in /tmp, is one that a
  // sandbox could forge.
  for (const char* variable : {"CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_SERVER_PORT"}) {
    if (const auto port = ParsePort(Lookup(spec.launch_environment, variable))) {
      OpenEditorPort(spec, *port);
    }
  }
}

}  // namespace agentjail::outside
