// Codex. `-c` outranks its files, and a later `-c` an earlier one.
#include <nlohmann/json.hpp>

#include "base/codex_trust.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"
#include "policy/agents/toml.h"

namespace agentjail::agents {
namespace codex {
namespace {

constexpr std::string_view kPrograms[] = {"codex"};
constexpr std::string_view kState[] = {"sessions/",     "archived_sessions/",
                                       "log/",          "thread-writer-locks/",
                                       "history.jsonl", "session_index.jsonl"};
constexpr std::string_view kTriggers[] = {"packages", "rules", "automations", "*.toml"};
constexpr std::string_view kDisposable[] = {"tmp", "shell_snapshots", "app-server*", "ipc"};
constexpr std::string_view kRoutine[] = {"skills/.system"};
constexpr std::string_view kPreferences[] = {"model",
                                             "model_reasoning_*",
                                             "model_verbosity",
                                             "plan_mode_reasoning_effort",
                                             "personality",
                                             "service_tier",
                                             "notice",

                                             "tui",
                                             "projects.$PROJECT.trust_level",
                                             "mcp_servers.*.tools.*.approval_mode"};
constexpr SettingsFile kSettings[] = {{"config.toml", kPreferences}};
constexpr std::string_view kProjectDirectories[] = {".codex"};
constexpr std::string_view kSetupCommands[] = {"mcp", "plugin", "features"};

constexpr char kBaseUrl[] = "OPENAI_BASE_URL";

// A value that is not TOML is taken as a string.
Json ParseOverride(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) return Json::object();
  const std::string as_text = TomlValue(std::string(Trim(assignment.substr(equals + 1))));
  for (const std::string& text : {assignment, assignment.substr(0, equals + 1) + as_text}) {
    try {
      return ParseToml(text, "-c");
    } catch (const UserError&) {
      continue;
    }
  }
  return Json::object();
}

// What the user, and not the project, has configured.
Json UserConfig(const Spec& spec, const Host& host) {
  const std::string state = StatePath(kCodex, spec);
  Json config = ReadSettings(host, "/etc/codex/config.toml");
  config.merge_patch(ReadSettings(host, JoinPath(state, "config.toml")));
  for (const std::string& name : OptionValues(spec.argv, {"-p", "--profile"})) {
    config.merge_patch(ReadSettings(host, JoinPath(state, name + ".config.toml")));
  }
  for (const std::string& assignment : OptionValues(spec.argv, {"-c", "--config"})) {
    config.merge_patch(ParseOverride(assignment));
  }
  return config;
}

std::string ProviderName(const Json& config) {
  const std::string name = TextAt(config, {"model_provider"});
  return name.empty() ? "openai" : name;
}

bool UsesChatGpt(const Spec& spec, const Host& host) {
  if (!Lookup(spec.launch_environment, "CODEX_API_KEY").empty()) return false;
  const Json login = ReadSettings(host, JoinPath(StatePath(kCodex, spec), "auth.json"));
  return TextAt(login, {"OPENAI_API_KEY"}).empty();
}

void Describe(Spec& spec, const Host& host) {
  const Json config = UserConfig(spec, host);
  AddMcpServers(spec, MemberAt(config, {"mcp_servers"}));
  spec.provider.hosts = {"api.openai.com", "auth.openai.com", "chatgpt.com", "chat.openai.com"};
  spec.provider.key_variables = {"CODEX_API_KEY", "OPENAI_API_KEY"};
  if (HasFlag(spec.argv, "--oss")) return;

  if (const std::string name = ProviderName(config); name != "openai") {
    const Json& provider = MemberAt(config, {"model_providers", name});
    if (std::string key = TextAt(provider, {"env_key"}); !key.empty()) {
      spec.provider.key_variables = {std::move(key)};
    }
    const std::string url = TextAt(provider, {"base_url"});
    if (!url.empty()) SetBaseUrl(spec, kBaseUrl, url, "");
    return;
  }
  std::string custom = TextAt(config, {"openai_base_url"});
  if (custom.empty()) custom = Lookup(spec.launch_environment, kBaseUrl);
  // A ChatGPT login has another address, and may be made or replaced during the run.
  if (custom.empty() && UsesChatGpt(spec, host)) return;
  SetBaseUrl(spec, kBaseUrl, custom, "https://api.openai.com/v1");
}

void RefuseOverrides(const Pin& pin) {
  const Arguments& argv = pin.spec.argv;
  for (const std::string& feature : OptionValues(argv, {"--disable"})) {
    if (feature.ends_with("hooks")) pin.Refuse("--disable " + feature, "leave it out");
  }
  for (const std::string& assignment : OptionValues(argv, {"-c", "--config"})) {
    if (ParseOverride(assignment).contains("hooks")) {
      pin.Refuse("-c " + assignment.substr(0, assignment.find('=')),
                 "put your own hooks in ~/.codex/hooks.json");
    }
  }
  if (HasFlag(argv, "--remote")) pin.Refuse("--remote", "run agentjail on that machine instead");

  const std::string file = "/etc/codex/requirements.toml";
  const Json required = ReadSettings(pin.host, file);
  if (MemberAt(required, {"features", "hooks"}) == false) {
    pin.Refuse("features.hooks in " + file, "ask your administrator to remove it");
  }
  if (MemberAt(required, {"allow_managed_hooks_only"}) == true &&
      MemberAt(required, {"hooks"}).dump().find("agentjail-hook") == std::string::npos) {
    pin.Refuse("allow_managed_hooks_only in " + file,
               "ask your administrator to add agentjail-hook there as a PreToolUse hook");
  }
}

// Its sandbox needs mounts, which ours forbids.
void RemoveOwnSandbox(Spec& spec, const Json& config) {
  const Arguments modes = TakeOption(spec.argv, {"-s", "--sandbox"});
  if ((modes.empty() ? TextAt(config, {"sandbox_mode"}) : modes.back()) == "read-only") {
    spec.notices.emplace_back(
        "Codex's read-only sandbox cannot run inside this one, so the project is writable; "
        "to prevent that, list it under file.read_only in the policy");
  }
}

KeyPath BaseUrlKey(const Json& config) {
  const std::string name = ProviderName(config);
  return name == "openai" ? KeyPath{"openai_base_url"}
                          : KeyPath{"model_providers", name, "base_url"};
}

struct Hook {
  std::string event;
  std::string key;  // The event, as Codex spells it where it records trust.
  Json group;
};

std::vector<Hook> Hooks(const Pin& pin) {
  Json hook = {{"command", ShellJoin(pin.Hook())}, {"timeout", kHookTimeoutSeconds}};
  const Json after = HookGroups(hook)[0];
  hook["onFailure"] = "block";
  return {{"PostToolUse", "post_tool_use", after},
          {"PreToolUse", "pre_tool_use", HookGroups(hook)[0]}};
}

// For a Codex that is started inside, and so gets no flags of ours. Returns the names of the hooks
// that this adds, which the launched one must not run as well.
Arguments PinState(Pin& pin, const Json& config) try {
  const std::string state = StatePath(kCodex, pin.spec);
  Json hooks =
      ParseJsonSettings(ReadSettingsText(pin.host, JoinPath(state, "hooks.json")), "hooks.json");
  std::string text = ReadSettingsText(pin.host, JoinPath(state, "config.toml"));
  Arguments names;
  for (const Hook& hook : Hooks(pin)) {
    Json& groups = hooks["hooks"][hook.event];
    names.push_back(JoinPath(pin.state_directory, "hooks.json") + ":" + hook.key + ":" +
                    std::to_string(groups.size()) + ":0");
    groups.push_back(hook.group);
    SetTomlKey(text, {"hooks", "state", names.back(), "trusted_hash"},
               CodexTrustHash(hook.key, hook.group));
  }
  SetTomlKey(text, {"sandbox_mode"}, "danger-full-access");
  const std::string& gateway = pin.spec.provider.gateway_url;
  if (!gateway.empty() && !TextAt(ParseToml(text, "config.toml"), BaseUrlKey(config)).empty()) {
    SetTomlKey(text, BaseUrlKey(config), gateway);
  }
  pin.state_files["hooks.json"] = hooks.dump(2);
  pin.settings["config.toml"] = std::move(text);
  return names;
} catch (const UserError&) {
  return {};  // Codex reports a broken file.
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  RefuseOverrides(pin);
  const Json config = UserConfig(spec, pin.host);

  // Without --no-daemon, commands may run in a shared server outside the sandbox.
  RemoveFlag(spec.argv, "--no-daemon");
  Arguments options = {"--no-daemon", "--enable", "hooks"};
  for (const std::string& assignment : TakeOption(spec.argv, {"-c", "--config"})) {
    options.insert(options.end(), {"-c", assignment});
  }
  const auto set = [&](const std::string& key, const Json& value) {
    options.insert(options.end(), {"-c", key + "=" + TomlValue(value)});
  };

  Json trust;
  for (const Hook& hook : Hooks(pin)) {
    set("hooks." + hook.event, Json::array({hook.group}));
    trust["/<session-flags>/config.toml:" + hook.key + ":0:0"] = {
        {"enabled", true}, {"trusted_hash", CodexTrustHash(hook.key, hook.group)}};
  }
  if (pin.confined()) {
    for (const std::string& name : PinState(pin, config)) trust[name] = {{"enabled", false}};
  }
  set("hooks.state", trust);

  if (const Provider& provider = spec.provider; !provider.base_url.empty()) {
    set("model_provider", ProviderName(config));
    set(Join(BaseUrlKey(config), "."),
        provider.gateway_url.empty() ? provider.base_url : provider.gateway_url);
  }
  if (pin.confined()) {
    RemoveOwnSandbox(spec, config);
    set("sandbox_mode", "danger-full-access");
    set("check_for_update_on_startup", false);
  }
  PrependOptions(spec.argv, options);
}

}  // namespace
}  // namespace codex

constinit const Profile kCodex{.name = "codex",
                               .programs = codex::kPrograms,
                               .package = "/@openai/codex",
                               .state_name = ".codex",
                               .state_variable = "CODEX_HOME",
                               .state = codex::kState,
                               .settings = codex::kSettings,
                               .triggers = codex::kTriggers,
                               .disposable = codex::kDisposable,
                               .routine = codex::kRoutine,
                               .project_directories = codex::kProjectDirectories,
                               .setup_commands = codex::kSetupCommands,
                               .describe = codex::Describe,
                               .pin = codex::PinHook};

}  // namespace agentjail::agents
