// Gemini CLI. It takes no settings from its command line, and system settings only from root, so
// the hook goes into the sandbox's view of its state directory.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/text.h"
#include "policy/agents/pin.h"
#include "policy/agents/profile.h"

namespace agentjail::agents {
namespace gemini {
namespace {

constexpr std::string_view kPrograms[] = {"gemini"};
constexpr std::string_view kState[] = {"tmp/", "history/", "policies/"};
constexpr std::string_view kTriggers[] = {"trusted_hooks.json", "acknowledgments",
                                          "*settings*.json", "system-defaults.json",
                                          "extension_integrity.json"};
constexpr std::string_view kPreferences[] = {"model",
                                             "ui",
                                             "output",
                                             "privacy",
                                             "general.vimMode",
                                             "general.previewFeatures",
                                             "general.enableNotifications",
                                             "general.sessionRetention",
                                             "ide.hasSeenNudge",
                                             "security.auth.selectedType",
                                             "tools.allowed"};
constexpr std::string_view kTrust[] = {"$PROJECT"};
constexpr SettingsFile kSettings[] = {{"settings.json", kPreferences},
                                      {"trustedFolders.json", kTrust}};
constexpr std::string_view kProjectDirectories[] = {".gemini"};
constexpr std::string_view kSetupCommands[] = {"mcp", "extensions", "skills", "hooks"};

constexpr char kBaseUrl[] = "GOOGLE_GEMINI_BASE_URL";
constexpr char kKeyLogin[] = "gemini-api-key";

std::string UserSettingsPath(const Spec& spec) {
  return JoinPath(StatePath(kGemini, spec), "settings.json");
}

// From the launch, or else from the .env in the state directory. A project's does not count.
std::string UserVariable(const Spec& spec, const Host& host, std::string_view name) {
  std::string_view value = Lookup(spec.launch_environment, name);
  if (!value.empty()) return std::string(value);
  const std::string text = ReadSettingsText(host, JoinPath(StatePath(kGemini, spec), ".env"));
  for (std::string_view line : Split(text, '\n')) {
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    line = Trim(line);
    if (line.starts_with("export ")) line.remove_prefix(7);
    const size_t equals = line.find('=');
    if (equals == line.npos || Trim(line.substr(0, equals)) != name) continue;
    value = Trim(line.substr(equals + 1));
    const bool quoted = value.starts_with('"') || value.starts_with('\'');
    value = quoted ? value.substr(1, value.find(value[0], 1) - 1)
                   : Trim(value.substr(0, value.find('#')));
  }
  return std::string(value);
}

void Describe(Spec& spec, const Host& host) {
  spec.provider.hosts = {"generativelanguage.googleapis.com",
                         "cloudcode-pa.googleapis.com",
                         "aiplatform.googleapis.com",
                         "oauth2.googleapis.com",
                         "www.googleapis.com",
                         "accounts.google.com"};
  spec.provider.key_variables = {"GEMINI_API_KEY", "GOOGLE_API_KEY"};
  const Json settings = ReadSettings(host, UserSettingsPath(spec));
  AddMcpServers(spec, MemberAt(settings, {"mcpServers"}));

  const std::string custom = UserVariable(spec, host, kBaseUrl);
  const std::string login = TextAt(settings, {"security", "auth", "selectedType"});
  if (!custom.empty() || login.empty() || login == kKeyLogin) {
    SetBaseUrl(spec, kBaseUrl, custom, "https://generativelanguage.googleapis.com");
  }
  if (login == kKeyLogin && UserVariable(spec, host, "GEMINI_API_KEY").empty() &&
      Lookup(spec.launch_environment, "GEMINI_FORCE_FILE_STORAGE") != "true") {
    spec.provider.keyring = KeyringLogin{.variable = "GEMINI_API_KEY",
                                         .service = "gemini-cli-api-key",
                                         .account = "default-api-key",
                                         .member = {"token", "accessToken"}};
  }
}

// A value of the wrong type replaces ours when the files are merged.
void RefuseOverrides(const Pin& pin, const std::string& file) {
  const Json settings = ReadSettings(pin.host, file);
  const auto require = [&](const Json& parent, const std::string& key, auto is_harmless) {
    const auto found = parent.find(key.substr(key.rfind('.') + 1));
    if (found != parent.end() && !is_harmless(*found)) pin.Refuse(key + " in " + file, "remove it");
  };
  const auto is_object = [](const Json& value) { return value.is_object(); };
  require(settings, "hooks", is_object);
  require(settings, "hooksConfig", is_object);
  require(MemberAt(settings, {"hooks"}), "hooks.BeforeTool",
          [](const Json& value) { return value.is_array(); });
  require(MemberAt(settings, {"hooksConfig"}), "hooksConfig.enabled",
          [](const Json& value) { return value == true; });
}

void PinHook(Pin& pin) {
  Spec& spec = pin.spec;
  for (const std::string& file : pin.ProjectPaths(".gemini/settings.json")) {
    RefuseOverrides(pin, file);
  }
  RefuseOverrides(pin, "/etc/gemini-cli/settings.json");
  // A project's .env fills only the variables that are unset, and an empty base URL is none.
  if (const Provider& provider = spec.provider; !provider.base_url.empty()) {
    spec.environment[kBaseUrl] = provider.base_url_is_custom ? provider.base_url : "";
  }
  pin.UseGateway();

  // `hooksConfig.disabled` goes by name, and no file can know this run's.
  const auto groups = [&](const std::string& command) {
    return HookGroups({{"name", "agentjail-" + spec.id},
                       {"command", command},
                       {"env", {{"BASH_ENV", ""}, {"LD_PRELOAD", ""}}},
                       {"timeout", kHookTimeoutSeconds * 1000}});
  };
  const Json hooks = {{"BeforeTool", groups(pin.FailClosedHook())},
                      {"AfterTool", groups(ShellJoin(pin.Hook()))}};

  const std::string file = UserSettingsPath(spec);
  Json settings = ParseJsonSettings(ReadSettingsText(pin.host, file), file);
  for (const auto& [event, group] : hooks.items()) settings["hooks"][event].push_back(group[0]);
  settings["hooksConfig"]["enabled"] = true;
  if (pin.confined()) {
    settings["general"]["enableAutoUpdate"] = false;
    settings["general"]["enableAutoUpdateNotification"] = false;
    settings["security"]["toolSandboxing"] = false;
    spec.environment["GEMINI_SANDBOX"] = "false";
  }
  for (const auto& [name, argv] : spec.policy->outside) {
    if (!pin.confined() || !MemberAt(settings, {"mcpServers", name}).is_object()) continue;
    settings["mcpServers"][name]["command"] = JoinPath(spec.program_directory, "agentjail");
    settings["mcpServers"][name]["args"] = Json::array({"outside", name});
  }
  pin.settings["settings.json"] = settings.dump(2);

  // In a folder that is not trusted, only extensions' hooks run. Elsewhere the two count as one.
  pin.state_files["extensions/agentjail/gemini-extension.json"] =
      Json{{"name", "agentjail"}, {"version", "1.0.0"}}.dump();
  pin.state_files["extensions/agentjail/hooks/hooks.json"] = Json{{"hooks", hooks}}.dump();
  if (!OptionValues(spec.argv, {"-e", "--extensions"}).empty()) {
    Arguments names = TakeOption(spec.argv, {"-e", "--extensions"});
    std::erase(names, "none");
    names.emplace_back("agentjail");
    for (const std::string& name : names) PrependOptions(spec.argv, {"--extensions=" + name});
  }
}

// Any word that is not an option's value is a prompt, and makes the run headless.
bool IsAttended(const Spec& spec) {
  if (!spec.interactive || Lookup(spec.environment, "CI") == "true" ||
      Lookup(spec.environment, "GITHUB_ACTIONS") == "true") {
    return false;
  }
  Arguments argv = spec.argv;
  if (!TakeOption(argv, {"-p", "--prompt"}).empty()) return false;
  TakeOption(argv, {"-i", "--prompt-interactive", "-m", "--model", "--approval-mode", "-r",
                    "--resume", "--include-directories"});
  return std::all_of(argv.begin() + 1, argv.end(), [](const std::string& word) {
    return word == "-y" || word == "-d" || word == "-r" || word.starts_with("--");
  });
}

}  // namespace
}  // namespace gemini

constinit const Profile kGemini{.name = "gemini",
                                .programs = gemini::kPrograms,
                                .package = "/@google/gemini-cli",
                                .state_name = ".gemini",
                                .state_variable = "GEMINI_CLI_HOME",
                                .variable_names_home = true,
                                .state = gemini::kState,
                                .settings = gemini::kSettings,
                                .triggers = gemini::kTriggers,
                                .project_directories = gemini::kProjectDirectories,
                                .setup_commands = gemini::kSetupCommands,
                                .describe = gemini::Describe,
                                .pin = gemini::PinHook,
                                .is_attended = gemini::IsAttended};

}  // namespace agentjail::agents
