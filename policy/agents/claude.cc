// Claude Code. `--settings` outranks the user's, the project's and the local settings.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "policy/agents/claude_managed.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"

namespace agentjail::agents {
namespace claude {
namespace {

constexpr std::string_view kPrograms[] = {"claude", "claude-code"};
constexpr std::string_view kState[] = {"projects/", "file-history/", "plans/",       "tasks/",
                                       "todos/",    "debug/",        "history.jsonl"};
constexpr std::string_view kTriggers[] = {
    "local",         "output-styles", "workflows", "*settings*.json",  ".config.json",
    ".claude*.json", "*mcp.json",     "chrome",    "scheduled_tasks*", "remote-settings*",
    "policy-limits*"};
constexpr std::string_view kDisposable[] = {"backups",  "daemon*",         "ide",
                                            "jobs",     "rm-guard",        "session-env",
                                            "sessions", "shell-snapshots", ".claude.json.backup*"};
constexpr std::string_view kRoutine[] = {"plugins/store", "remote-settings*", "policy-limits*"};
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
constexpr char kOwnUrl[] = "https://api.anthropic.com";
constexpr char kCachedSettings[] = "remote-settings.json";  // The organisation's, as last fetched.
constexpr const char* kCloudSwitches[] = {
    "CLAUDE_CODE_USE_BEDROCK",       "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",       "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"};
// Says that the base URL is a gateway of Anthropic's making.
constexpr char kGatewaySwitch[] = "CLAUDE_CODE_USE_GATEWAY";
constexpr const char* kTrustVariables[] = {"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"};
constexpr const char* kProxyVariables[] = {"HTTPS_PROXY",          "https_proxy", "HTTP_PROXY",
                                           "http_proxy",           "ALL_PROXY",   "all_proxy",
                                           "ANTHROPIC_UNIX_SOCKET"};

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

std::string UserSettingsPath(const Spec& spec) {
  return JoinPath(StatePath(kClaude, spec), "settings.json");
}

void AddVariables(const Json& settings, Environment& variables) {
  const Json& block = MemberAt(settings, {"env"});
  if (!block.is_object()) return;
  for (const auto& [name, value] : block.items()) {
    variables[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
}

// `variables` as the user's settings, and not the project's, change them.
Environment UserVariables(const Spec& spec, const Host& host, const Json& flag_settings,
                          Environment variables) {
  AddVariables(ReadSettings(host, UserSettingsPath(spec)), variables);
  AddVariables(flag_settings, variables);
  return variables;
}

bool IsOn(const Environment& variables, const char* name) {
  const std::string value = ToLower(Trim(Lookup(variables, name)));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

bool UsesCloud(const Environment& variables) {
  return std::ranges::any_of(kCloudSwitches,
                             [&](const char* name) { return IsOn(variables, name); });
}

// The organisation's settings, which Claude Code leaves aside when it talks to another server.
ManagedSource CachedSettings(const Spec& spec, const Host& host, const Environment& user) {
  if (UsesCloud(user) || !IsStandardUrl(Lookup(user, kBaseUrl), kOwnUrl)) return {};
  const std::string file = JoinPath(StatePath(kClaude, spec), kCachedSettings);
  return {{file, ReadSettings(host, file)}};
}

void Describe(Spec& spec, const Host& host) {
  Provider& provider = spec.provider;
  provider.hosts = {"api.anthropic.com",     "claude.ai",
                    "*.claude.ai",           "claude.com",
                    "code.claude.com",       "platform.claude.com",
                    "console.anthropic.com", "mcp-proxy.anthropic.com"};
  provider.key_variables = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"};
  provider.settings_path = "/api/claude_code/settings";
  provider.judge_settings = JudgeFetchedSettings;

  Arguments argv = spec.argv;
  Environment variables =
      UserVariables(spec, host, TakeFlagSettings(argv, spec, host), spec.launch_environment);
  Environment managed;
  for (const ManagedSource& source :
       {MachineSettings(host), CachedSettings(spec, host, variables)}) {
    for (const auto& [file, settings] : source) AddVariables(settings, managed);
  }
  for (const auto& [name, value] : managed) variables[name] = value;
  if (!UsesCloud(variables)) {
    const std::string_view url = Lookup(variables, kBaseUrl);
    SetBaseUrl(spec, kBaseUrl, IsStandardUrl(url, kOwnUrl) ? "" : url, kOwnUrl);
    // Managed settings outrank the pin, and Anthropic's gateway has settings and logins of its own.
    provider.base_url_is_fixed = managed.contains(kBaseUrl) || IsOn(variables, kGatewaySwitch);
  }
  for (const char* name : kTrustVariables) provider.ca_files.emplace_back(Lookup(variables, name));

  const Json config = ReadSettings(host, HomeSettingsPath(kClaude, spec));
  AddMcpServers(spec, MemberAt(config, {"mcpServers"}));
  AddMcpServers(spec, MemberAt(config, {"projects", spec.project, "mcpServers"}));
  if (spec.directory != spec.project) {
    AddMcpServers(spec, MemberAt(config, {"projects", spec.directory, "mcpServers"}));
  }
}

void RefuseOverrides(const Pin& pin, const Environment& user) {
  for (const char* flag : {"--bare", "--safe-mode"}) {
    if (HasFlag(pin.spec.argv, flag)) pin.Refuse(flag, "leave it out");
  }
  if (const auto obstacle = FindObstacle(MachineSettings(pin.host))) {
    pin.Refuse(obstacle->cause, obstacle->remedy);
  }
  if (const auto obstacle = FindObstacle(CachedSettings(pin.spec, pin.host, user))) {
    pin.Refuse(obstacle->cause, obstacle->remedy + ", then start claude once outside");
  }
}

// Each of these, if a project set it, would skip the hook.
Environment HookVariables(const Pin& pin, const Environment& user) {
  Environment pinned = {
      {"CLAUDE_CODE_SIMPLE", "0"},
      {"CLAUDE_CODE_SAFE_MODE", "0"},
      {"CLAUDE_CODE_SHELL_PREFIX", std::string(Lookup(user, "CLAUDE_CODE_SHELL_PREFIX"))}};
  if (pin.confined()) pinned["DISABLE_AUTOUPDATER"] = "1";
  return pinned;
}

// Each of these would send the model's traffic elsewhere. A variable cannot be pinned as unset, so
// those get a value that Claude Code takes for the same.
Environment RouteVariables(const Spec& spec, const Environment& user) {
  Environment pinned = {{kGatewaySwitch, IsOn(user, kGatewaySwitch) ? "1" : "0"}};
  for (const char* name : kCloudSwitches) pinned[name] = IsOn(user, name) ? "1" : "0";
  if (!spec.provider.base_url.empty()) {
    // Not an empty value, which an SDK in a hook or a server might take for a URL.
    const std::string_view own = Lookup(user, kBaseUrl);
    pinned[kBaseUrl] = own.empty() ? kOwnUrl : own;
  }
  if (!spec.provider.gateway_url.empty()) pinned[kBaseUrl] = spec.provider.gateway_url;
  if (IsRelayed(spec)) {
    for (const char* name : kProxyVariables) pinned[name] = Lookup(user, name);
  }
  // The sandbox's own files hold the user's certificates as well as its authority's.
  for (const char* name : kTrustVariables) {
    const std::string_view ours = Lookup(spec.environment, name);
    if (Contains(kInsideDirectory, ours) && Lookup(user, name) != ours) {
      pinned[name] = JoinPath(spec.inside_directory, BaseName(ours));
    }
  }
  return pinned;
}

// Each event with its group of hooks. Claude Code runs a hook once, however many files list it.
std::map<std::string, Json> Hooks(const Pin& pin) {
  // With `args`, no shell and so no shell prefix comes between Claude Code and the hook.
  const Arguments hook = pin.Hook();
  Json entry = {{"command", hook[0]},
                {"args", Arguments(hook.begin() + 1, hook.end())},
                {"timeout", kHookTimeoutSeconds}};
  const Json after = HookGroups(entry)[0];
  entry["onFailure"] = "block";
  return {
      {"PreToolUse", HookGroups(entry)[0]}, {"PostToolUse", after}, {"PostToolUseFailure", after}};
}

Json WithVariables(Json settings, const Environment& variables) {
  for (const auto& [name, value] : variables) settings["env"][name] = value;
  return settings;
}

Json WithHooks(const Pin& pin, Json settings) {
  for (const auto& [event, group] : Hooks(pin)) settings["hooks"][event].push_back(group);
  settings["disableAllHooks"] = false;
  if (pin.confined()) settings["sandbox"]["enabled"] = false;
  return settings;
}

// Stands for `claude` in the Bash tool's commands. A caller that chose another route keeps it.
void PinNestedLaunches(Pin& pin, const Environment& for_hook, const Environment& route) {
  const Json settings = WithVariables(WithHooks(pin, Json::object()), for_hook);
  pin.files["nested-hook.json"] = settings.dump();
  pin.files["nested-whole.json"] = WithVariables(settings, route).dump();
  std::string script = "#!/bin/sh\npin=whole\n";
  for (const auto& [name, value] : route) {
    script += "case ${" + name + "-} in '' | " + ShellQuote(value) + ") ;; *) pin=hook ;; esac\n";
  }
  script += R"(IFS=:; set -f; others=
for place in $PATH; do [ "$place" -ef "${0%/*}" ] || others=${others:+$others:}$place; done
PATH=$others
exec claude --settings )";
  pin.programs["claude"] = script + ShellQuote(pin.directory) + "/nested-$pin.json \"$@\"\n";
}

// The Bash tool reads this before each command. What the user left unset is unset again there.
void PrepareCommands(Pin& pin, const Environment& route, const Environment& user) {
  std::string script;
  for (const auto& [name, value] : route) {
    if (!user.contains(name) && (value.empty() || value == kOwnUrl))
      script += "unset " + name + "\n";
  }
  if (const std::string_view own = Lookup(user, "CLAUDE_ENV_FILE"); !own.empty()) {
    script += "[ ! -r " + ShellQuote(own) + " ] || . " + ShellQuote(own) + "\n";
  }
  pin.files["commands.sh"] =
      script + "export PATH=" + ShellQuote(pin.directory + "-bin") + ":\"$PATH\"\n";
  pin.spec.environment["CLAUDE_ENV_FILE"] = JoinPath(pin.directory, "commands.sh");
}

// For a Claude Code that is started by its path, or by a hook or a server.
void PinUserSettings(Pin& pin) try {
  const std::string file = UserSettingsPath(pin.spec);
  std::string text = ReadSettingsText(pin.host, file);
  ParseJsonSettings(text, file);
  for (const auto& [event, group] : Hooks(pin)) AppendJsonItem(text, {"hooks", event}, group);
  const Json settings = ParseJsonSettings(text, file);
  if (MemberAt(settings, {"sandbox", "enabled"}) == true) {
    SetJsonMember(text, {"sandbox", "enabled"}, false);
  }
  if (MemberAt(settings, {"disableAllHooks"}) == true)
    SetJsonMember(text, {"disableAllHooks"}, false);
  const std::string& gateway = pin.spec.provider.gateway_url;
  if (!gateway.empty() && !TextAt(settings, {"env", kBaseUrl}).empty()) {
    SetJsonMember(text, {"env", kBaseUrl}, gateway);
  }
  pin.settings["settings.json"] = std::move(text);
} catch (const UserError&) {  // NOLINT(bugprone-empty-catch): Claude Code reports a broken file.
}

bool HasStatusLine(const Pin& pin) {
  std::vector<std::string> files = pin.ProjectPaths(".claude/settings.json");
  for (std::string& file : pin.ProjectPaths(".claude/settings.local.json")) files.push_back(file);
  files.push_back(UserSettingsPath(pin.spec));
  return std::ranges::any_of(files, [&](const std::string& file) {
    return ReadSettings(pin.host, file).contains("statusLine");
  });
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  const Json flag_settings = TakeFlagSettings(spec.argv, spec, pin.host);
  RefuseOverrides(pin, UserVariables(spec, pin.host, flag_settings, spec.launch_environment));
  pin.UseGateway();
  const Environment user = UserVariables(spec, pin.host, flag_settings, spec.environment);
  const Environment for_hook = HookVariables(pin, user);
  const Environment route = RouteVariables(spec, user);
  for (const Environment* pinned : {&for_hook, &route}) {
    for (const auto& [name, value] : *pinned) {
      if (spec.environment.contains(name)) spec.environment[name] = value;
    }
  }
  Json settings = WithVariables(WithVariables(WithHooks(pin, flag_settings), for_hook), route);
  PinNestedLaunches(pin, for_hook, route);
  PrepareCommands(pin, route, user);
  if (pin.confined()) {
    PinUserSettings(pin);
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
