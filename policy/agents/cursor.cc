// Cursor's command-line agent, from its documentation: this has never run against the real program.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"

namespace agentjail::agents {
namespace cursor {
namespace {

constexpr std::string_view kPrograms[] = {"cursor-agent"};
constexpr std::string_view kState[] = {"chats/", "projects/"};
constexpr std::string_view kTriggers[] = {"mcp.json", "argv.json", "sandbox.json"};
constexpr std::string_view kPreferences[] = {
    "version", "model", "editor", "hasChanged*", "permissions.allow", "authInfo", "privacyCache"};
constexpr SettingsFile kSettings[] = {{"cli-config.json", kPreferences}};
constexpr std::string_view kProjectDirectories[] = {".cursor"};

void Describe(Spec& spec, const Host& host) {
  spec.provider.hosts = {"cursor.com", "www.cursor.com", "*.cursor.sh"};
  spec.provider.key_variables = {"CURSOR_API_KEY"};
  const Json config = ReadSettings(host, JoinPath(StatePath(kCursor, spec), "mcp.json"));
  AddMcpServers(spec, MemberAt(config, {"mcpServers"}));
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  spec.notices.emplace_back("Cursor's hook follows its documentation and is unverified");
  const std::string file = JoinPath(StatePath(kCursor, spec), "hooks.json");
  const std::string text = ReadSettingsText(pin.host, file);
  // Where it keeps its login on Linux.
  if (pin.confined()) {
    spec.requested_paths.push_back({.path = JoinPath(spec.home, ".config/cursor"),
                                    .access = Access::kWrite,
                                    .path_class = PathClass::kAgentState});
  }
  if (!HasMounts(spec.tier)) {
    if (text.find("agentjail-hook") != std::string::npos) return;
    throw UserError(
        "on this tier, Cursor's hook cannot be set for one run; "
        "run `agentjailctl install cursor` first");
  }
  Json config = ParseJsonSettings(text, file);
  config["version"] = 1;
  Json entry = {{"command", ShellJoin(pin.Hook())}, {"timeout", kHookTimeoutSeconds}};
  config["hooks"]["postToolUse"].push_back(entry);
  entry["failClosed"] = true;
  for (const char* event : {"beforeShellExecution", "beforeMCPExecution", "beforeReadFile"}) {
    config["hooks"][event].push_back(entry);
  }
  entry["matcher"] = "Write|Edit|Delete|Grep";
  config["hooks"]["preToolUse"].push_back(entry);
  pin.state_files["hooks.json"] = config.dump(2);
}

}  // namespace
}  // namespace cursor

constinit const Profile kCursor{.name = "cursor",
                                .programs = cursor::kPrograms,
                                .state_name = ".cursor",
                                .state = cursor::kState,
                                .settings = cursor::kSettings,
                                .triggers = cursor::kTriggers,
                                .project_directories = cursor::kProjectDirectories,
                                .describe = cursor::Describe,
                                .pin = cursor::PinHook};

}  // namespace agentjail::agents
