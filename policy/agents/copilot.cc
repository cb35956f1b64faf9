// Copilot CLI. The hook is in the sandbox's view of its state directory, or else in a plugin.
// A trusted project can still switch either off.
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/text.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"
#include "policy/network/host_pattern.h"

namespace agentjail::agents {
namespace copilot {
namespace {

constexpr std::string_view kPrograms[] = {"copilot"};
constexpr std::string_view kState[] = {"session-state/", "logs/"};
constexpr std::string_view kTriggers[] = {"installed-plugins", "mcp-config.json", "lsp-config.json",
                                          "pkg", "workflows"};
constexpr std::string_view kDisposable[] = {"ide", "servers"};

// Older versions keep in config.json what newer ones keep in settings.json.
constexpr std::string_view kPreferences[] = {"model",
                                             "effortLevel",
                                             "reasoning*",
                                             "contextTier",
                                             "autoTier",
                                             "subagents",
                                             "theme",
                                             "banner*",
                                             "beep*",
                                             "mouse",
                                             "scrollbar",
                                             "stream*",
                                             "screenReader",
                                             "render*",
                                             "compactPaste",
                                             "copyOnSelect",
                                             "inlineImage*",
                                             "showTips*",
                                             "tabs",
                                             "footer",
                                             "notifications",
                                             "terminal*",
                                             "updateTerminalTitle",
                                             "includeCoAuthoredBy",
                                             "respectGitignore",
                                             "memory",
                                             "allowedUrls",
                                             "trusted*olders.$PROJECT",
                                             "firstLaunchAt",
                                             "*oggedInUser*",
                                             "*ogged_in_user*",
                                             "copilot*okens",
                                             "asked*",
                                             "*Shown",
                                             "*Seen",
                                             "*Dismissed",
                                             "recentModel*"};
constexpr SettingsFile kSettings[] = {{"settings.json", kPreferences},
                                      {"config.json", kPreferences}};
constexpr std::string_view kProjectDirectories[] = {".claude", ".github/copilot"};
constexpr std::string_view kSetupCommands[] = {"mcp", "plugin", "skill"};

constexpr char kBaseUrl[] = "COPILOT_PROVIDER_BASE_URL";
constexpr char kToken[] = "COPILOT_GITHUB_TOKEN";

// config.json names the account, and holds its token only where there was no keyring.
std::optional<KeyringLogin> StoredLogin(const Spec& spec, const Host& host) {
  const Environment& variables = spec.launch_environment;
  if (!Lookup(variables, kToken).empty() || !Lookup(variables, "COPILOT_DISABLE_KEYTAR").empty() ||
      Lookup(variables, "COPILOT_OFFLINE") == "true") {
    return std::nullopt;
  }
  const Json config = ReadSettings(host, JoinPath(StatePath(kCopilot, spec), "config.json"));
  for (const char* key : {"lastLoggedInUser", "last_logged_in_user"}) {
    const std::string server = TextAt(config, {key, "host"});
    const auto target = HostOfUrl(server);
    if (!target) continue;
    KeyringLogin login{.variable = kToken,
                       .service = "copilot-cli",
                       .account = server + ":" + TextAt(config, {key, "login"})};
    // Not github.com itself, where the token would let git push.
    if (target->host == "github.com") {
      login.hosts = {"api.github.com", "*.githubcopilot.com"};
    } else {
      login.hosts = {"*." + target->host};
      login.settings = {{"COPILOT_GH_HOST", target->host}};
    }
    return login;
  }
  return std::nullopt;
}

void Describe(Spec& spec, const Host& host) {
  spec.provider.hosts = {"*.githubcopilot.com", "github.com", "api.github.com"};
  spec.provider.key_variables = {kToken, "COPILOT_PROVIDER_API_KEY",
                                 "COPILOT_PROVIDER_BEARER_TOKEN"};
  spec.provider.keyring = StoredLogin(spec, host);
  // Setting a base URL would take Copilot off GitHub's models, so only the user's own is replaced.
  if (const auto url = Lookup(spec.launch_environment, kBaseUrl); !url.empty()) {
    SetBaseUrl(spec, kBaseUrl, url, "");
  }
  const Json config = ReadSettings(host, JoinPath(StatePath(kCopilot, spec), "mcp-config.json"));
  AddMcpServers(spec, MemberAt(config, {"mcpServers"}));
  spec.mcp_servers.emplace_back("github-mcp-server");  // Built in.
}

void RefuseOverrides(const Pin& pin) {
  const Spec& spec = pin.spec;
  const std::string state = StatePath(kCopilot, spec);
  std::vector<std::string> files = {JoinPath(state, "settings.json"),
                                    JoinPath(state, "config.json")};
  for (const std::string_view directory : kProjectDirectories) {
    for (const char* name : {"settings.json", "settings.local.json"}) {
      const std::string file = JoinPath(directory, name);
      for (std::string& path : pin.ProjectPaths(file)) files.push_back(std::move(path));
      for (const std::string& moved : OptionValues(spec.argv, {"-C"})) {
        files.push_back(JoinPath(JoinPath(spec.directory, moved), file));
      }
    }
  }
  for (const std::string& file : files) {
    const Json settings = ReadSettings(pin.host, file);
    const Json& disabled = MemberAt(settings, {"disableAllHooks"});
    if (!disabled.is_null() && disabled != false) {
      pin.Refuse("disableAllHooks in " + file, "remove that key");
    }
  }
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  RefuseOverrides(pin);
  pin.UseGateway();
  const auto entry = [](const std::string& command) {
    return Json::array({{{"type", "command"},
                         {"bash", command},
                         {"env", {{"BASH_ENV", ""}}},
                         {"timeoutSec", kHookTimeoutSeconds}}});
  };
  const Json after = entry(ShellJoin(pin.Hook()));
  const Json hooks = {{"preToolUse", entry(pin.FailClosedHook())},
                      {"postToolUse", after},
                      {"postToolUseFailure", after}};
  const std::string text = Json{{"version", 1}, {"hooks", hooks}}.dump();
  if (pin.confined() && OptionValues(spec.argv, {"--config-dir"}).empty()) {
    // Each Copilot in the sandbox reads this. It takes the place of an installed hook.
    pin.state_files["hooks/agentjail.json"] = text;
  } else {
    pin.files["hooks.json"] = text;
    pin.files["plugin.json"] = Json{{"name", "agentjail-" + spec.id}}.dump();
    PrependOptions(spec.argv, {"--plugin-dir", pin.directory});
  }
  if (!pin.confined()) return;
  RemoveFlag(spec.argv, "--sandbox");
  RemoveFlag(spec.argv, "--no-sandbox");
  PrependOptions(spec.argv, {"--no-sandbox"});
  spec.environment["COPILOT_AUTO_UPDATE"] = "false";
}

}  // namespace
}  // namespace copilot

constinit const Profile kCopilot{.name = "copilot",
                                 .programs = copilot::kPrograms,
                                 .package = "/@github/copilot",
                                 .state_name = ".copilot",
                                 .state_variable = "COPILOT_HOME",
                                 .state = copilot::kState,
                                 .settings = copilot::kSettings,
                                 .triggers = copilot::kTriggers,
                                 .disposable = copilot::kDisposable,
                                 .project_directories = copilot::kProjectDirectories,
                                 .setup_commands = copilot::kSetupCommands,
                                 .describe = copilot::Describe,
                                 .pin = copilot::PinHook};

}  // namespace agentjail::agents
