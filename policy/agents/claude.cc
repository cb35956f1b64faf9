// Claude Code. `--settings` outranks the user's, the project's and the local settings.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"

namespace agentjail::agents {
namespace claude {
namespace {

constexpr std::string_view kPrograms[] = {"claude", "claude-code"};
constexpr std::string_view kState[] = {"projects/", "file-history/", "plans/",       "tasks/",
                                       "todos/",    "debug/",        "history.jsonl"};
constexpr std::string_view kTriggers[] = {"local",           "output-styles", "workflows",
                                          "*settings*.json", ".config.json",  ".claude*.json",
                                          "*mcp.json",       "chrome",        "scheduled_tasks*"};
constexpr std::string_view kDisposable[] = {"backups",  "daemon*",         "ide",
                                            "jobs",     "rm-guard",        "session-env",
                                            "sessions", "shell-snapshots", ".claude.json.backup*"};
constexpr std::string_view kRoutine[] = {"plugins/store"};
constexpr std::string_view kPreferences[] = {"permissions.allow",
                                             "!permissions.defaultMode.bypassPermissions",
                                             "permissions.defaultMode",
                                             "model",
                                             "effortLevel",
                                             "modelSettings",
                                             "fastMode",
                                             "alwaysThinkingEnabled",
                                             "outputStyle",
                                             "language",
                                             "theme",
                                             "editorMode",
                                             "verbose",
                                             "tui",
                                             "viewMode",
                                             "show*",
                                             "spinner*",
                                             "syntaxHighlightingDisabled",
                                             "prefersReducedMotion",
                                             "promptSuggestionEnabled",
                                             "autoCompact*",
                                             "autoMemoryEnabled",
                                             "respectGitignore",
                                             "attribution",
                                             "includeCoAuthoredBy",
                                             "preferredNotifChannel",
                                             "terminalProgressBarEnabled",
                                             "voice*",
                                             "skip*PermissionPrompt"};

// ~/.claude.json is mostly counters and caches, under names that change with each version.
constexpr std::string_view kBookkeeping[] = {"!mcpServers",
                                             "!env",
                                             "!hooks",
                                             "!disableAllHooks",
                                             "!*tatusLine",
                                             "!fileSuggestion",
                                             "!*Helper",
                                             "!*Command",
                                             "!*AuthRefresh",
                                             "!awsCredentialExport",
                                             "!enableAllProjectMcpServers",
                                             "!projects.*.mcpServers",
                                             "!projects.*.*McpjsonServers",
                                             "!projects.*.enableAllProjectMcpServers",
                                             "!projects.*.env",
                                             "!projects.*.hooks",
                                             "projects.$PROJECT",
                                             "!projects",
                                             "*"};
constexpr SettingsFile kSettings[] = {{"settings.json", kPreferences}};
constexpr std::string_view kProjectDirectories[] = {".claude"};
constexpr std::string_view kSetupCommands[] = {"mcp", "plugin", "plugins"};

constexpr char kBaseUrl[] = "ANTHROPIC_BASE_URL";
constexpr char kManagedDirectory[] = "/etc/claude-code";
constexpr const char* kProviderSwitches[] = {"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX",
                                             "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_MANTLE",
                                             "CLAUDE_CODE_USE_ANTHROPIC_AWS"};

// Removes the user's own `--settings`, of which the last counts.
Json TakeFlagSettings(Arguments& argv, const Spec& spec, const Host& host) {
  const Arguments values = TakeOption(argv, {"--settings"});
  if (values.empty()) return Json::object();
  if (Trim(values.back()).starts_with('{')) return ParseJsonSettings(values.back(), "--settings");
  const std::string path = JoinPath(spec.directory, values.back());
  if (ResolvePath(host, path).kind != NodeKind::kFile) {
    throw UserError("--settings: " + path + " is not a file; name one, or give the JSON itself");
  }
  return ParseJsonSettings(ReadSettingsText(host, path), path);
}

// The variables as the user, and not the project, has set them.
Environment UserVariables(const Spec& spec, const Host& host, const Json& flag_settings) {
  Environment variables = spec.launch_environment;
  const Json user = ReadSettings(host, JoinPath(StatePath(kClaude, spec), "settings.json"));
  for (const Json* settings : {&user, &flag_settings}) {
    for (const auto& [name, value] : MemberAt(*settings, {"env"}).items()) {
      variables[name] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  return variables;
}

bool IsOn(std::string_view value) { return !value.empty() && value != "0" && value != "false"; }

void Describe(Spec& spec, const Host& host) {
  Arguments argv = spec.argv;
  const Environment variables = UserVariables(spec, host, TakeFlagSettings(argv, spec, host));
  spec.provider.hosts = {"api.anthropic.com",     "claude.ai",
                         "*.claude.ai",           "platform.claude.com",
                         "console.anthropic.com", "mcp-proxy.anthropic.com"};
  spec.provider.key_variables = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN",
                                 "CLAUDE_CODE_OAUTH_TOKEN"};
  const auto is_chosen = [&](const char* name) { return IsOn(Lookup(variables, name)); };
  if (std::ranges::none_of(kProviderSwitches, is_chosen)) {
    SetBaseUrl(spec, kBaseUrl, Lookup(variables, kBaseUrl), "https://api.anthropic.com");
  }

  const Json config = ReadSettings(host, HomeSettingsPath(kClaude, spec));
  AddMcpServers(spec, MemberAt(config, {"mcpServers"}));
  AddMcpServers(spec, MemberAt(config, {"projects", spec.project, "mcpServers"}));
  if (spec.directory != spec.project) {
    AddMcpServers(spec, MemberAt(config, {"projects", spec.directory, "mcpServers"}));
  }
}

void RefuseOverrides(const Pin& pin) {
  for (const char* flag : {"--bare", "--safe-mode"}) {
    if (HasFlag(pin.spec.argv, flag)) pin.Refuse(flag, "leave it out");
  }
  std::vector<std::string> files = {JoinPath(kManagedDirectory, "managed-settings.json")};
  const std::string fragments = JoinPath(kManagedDirectory, "managed-settings.d");
  for (const DirectoryEntry& entry : pin.host.List(fragments, 1000)) {
    if (entry.name.ends_with(".json")) files.push_back(JoinPath(fragments, entry.name));
  }
  std::string restriction;
  bool wired = false;
  for (const std::string& file : files) {
    const Json managed = ReadSettings(pin.host, file);
    if (MemberAt(managed, {"disableAllHooks"}) == true) {
      pin.Refuse("disableAllHooks in " + file, "ask your administrator to remove it");
    }
    if (MemberAt(managed, {"allowManagedHooksOnly"}) == true) restriction = file;
    const std::string hooks = MemberAt(managed, {"hooks", "PreToolUse"}).dump();
    wired = wired || hooks.find("agentjail-hook") != std::string::npos;
  }
  if (!restriction.empty() && !wired) {
    pin.Refuse("allowManagedHooksOnly in " + restriction,
               "ask your administrator to add agentjail-hook there as a PreToolUse hook");
  }
}

// Each of these, if a project set it, would skip the hook or send the model's traffic elsewhere.
void PinVariables(Pin& pin, Json& settings) {
  Spec& spec = pin.spec;
  const Environment user = UserVariables(spec, pin.host, settings);
  Environment pinned = {
      {"CLAUDE_CODE_SIMPLE", "0"},
      {"CLAUDE_CODE_SAFE_MODE", "0"},
      {"CLAUDE_CODE_SHELL_PREFIX", std::string(Lookup(user, "CLAUDE_CODE_SHELL_PREFIX"))}};
  for (const char* name : kProviderSwitches) pinned[name] = IsOn(Lookup(user, name)) ? "1" : "0";
  if (const Provider& provider = spec.provider; !provider.base_url.empty()) {
    pinned[kBaseUrl] = provider.gateway_url.empty() ? provider.base_url : provider.gateway_url;
  }
  if (pin.confined()) pinned["DISABLE_AUTOUPDATER"] = "1";
  for (const auto& [name, value] : pinned) {
    settings["env"][name] = value;
    if (spec.environment.contains(name)) spec.environment[name] = value;
  }
}

bool HasStatusLine(const Pin& pin) {
  std::vector<std::string> files = pin.ProjectPaths(".claude/settings.json");
  for (std::string& file : pin.ProjectPaths(".claude/settings.local.json")) files.push_back(file);
  files.push_back(JoinPath(StatePath(kClaude, pin.spec), "settings.json"));
  return std::ranges::any_of(files, [&](const std::string& file) {
    return ReadSettings(pin.host, file).contains("statusLine");
  });
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  RefuseOverrides(pin);
  Json settings = TakeFlagSettings(spec.argv, spec, pin.host);
  pin.UseGateway();
  PinVariables(pin, settings);
  settings["disableAllHooks"] = false;

  // With `args`, no shell and so no shell prefix comes between Claude Code and the hook.
  const Arguments hook = pin.Hook();
  Json entry = {{"command", hook[0]},
                {"args", Arguments(hook.begin() + 1, hook.end())},
                {"timeout", kHookTimeoutSeconds}};
  for (const char* event : {"PostToolUse", "PostToolUseFailure"}) {
    settings["hooks"][event].push_back(HookGroups(entry)[0]);
  }
  entry["onFailure"] = "block";
  settings["hooks"]["PreToolUse"].push_back(HookGroups(entry)[0]);

  if (pin.confined()) {
    settings["sandbox"]["enabled"] = false;
    spec.environment["DISABLE_AUTOUPDATER"] = "1";
    if (spec.uid == 0) spec.environment["IS_SANDBOX"] = "1";  // Lets root skip its prompts.
  }
  if (spec.interactive && !settings.contains("statusLine") && !HasStatusLine(pin)) {
    const std::string program = ShellQuote(JoinPath(spec.program_directory, "agentjail"));
    settings["statusLine"] = {{"type", "command"}, {"command", program + " statusline"}};
  }
  pin.files["settings.json"] = settings.dump();
  PrependOptions(spec.argv, {"--settings", JoinPath(pin.directory, "settings.json")});
}

}  // namespace
}  // namespace claude

constinit const Profile kClaude{.name = "claude",
                                .programs = claude::kPrograms,
                                .package = "/@anthropic-ai/claude-code",
                                .state_name = ".claude",
                                .state_variable = "CLAUDE_CONFIG_DIR",
                                .state = claude::kState,
                                .settings = claude::kSettings,
                                .triggers = claude::kTriggers,
                                .disposable = claude::kDisposable,
                                .routine = claude::kRoutine,
                                .home_settings = {".claude.json", claude::kBookkeeping},
                                .project_directories = claude::kProjectDirectories,
                                .local_settings = {"settings.local.json", claude::kPreferences},
                                .worktrees = "worktrees",
                                .setup_commands = claude::kSetupCommands,
                                .describe = claude::Describe,
                                .pin = claude::PinHook};

}  // namespace agentjail::agents
