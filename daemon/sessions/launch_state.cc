#include "daemon/sessions/launch_state.h"

#include <algorithm>

#include "base/path.h"
#include "base/session_names.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/sessions/tree.h"
#include "policy/secrets/environment.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail::sessions {
namespace {

// These describe one login, terminal or network, and would mislead a later launch.
constexpr std::string_view kPassingVariables =
    "_ *_PROXY *_proxy AGENTJAIL_* CLAUDECODE CLAUDE_CODE_SSE_PORT COLORTERM COLUMNS DBUS_* "
    "DISPLAY "
    "GIT_ASKPASS GIT_CONFIG_* GPG_* HOME I3SOCK ITERM_* KITTY_* LC_TERMINAL* LINES NVIM OLDPWD PWD "
    "SHLVL SSH_* STY SWAYSOCK TERM TERM_* TMPDIR TMUX* VSCODE_* WAYLAND_* WEZTERM_* WINDOWID "
    "XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* ZELLIJ*";

constexpr size_t kUuidLength = 36;
constexpr off_t kSurelyBegunBytes = 64 << 10;

bool IsKept(const Spec& spec, const std::string& name, const std::string& value) {
  static const std::vector<std::string_view> passing = Split(kPassingVariables, ' ');
  const auto matches = [&](std::string_view glob) { return GlobMatch(glob, name); };
  const SecretPolicy& policy = spec.policy->secrets;
  if (std::ranges::any_of(passing, matches) || IsPassedThrough(policy, name) ||
      std::ranges::any_of(policy.env_blocklist, matches, &agentjail::Entry::value) ||
      std::ranges::count(spec.provider.key_variables, name) > 0 ||
      (NamesSecret(name) && !IsHarmlessValue(value)) || HoldsSecret(value)) {
    return false;
  }
  // What the sandbox was not given as it is may be a credential that the daemon holds for it.
  const auto given = spec.environment.find(name);
  return name == "PATH" || name == spec.provider.base_url_variable ||
         (given != spec.environment.end() && given->second == value);
}

// The session wrote the name, and it goes on a command line.
std::string AsUuid(std::string_view text) {
  const bool valid = text.size() == kUuidLength && text[0] != '-' &&
                     text.find_first_not_of("0123456789abcdef-") == text.npos;
  return valid ? std::string(text) : "";
}

std::string ClaudeFolder(std::string directory) {
  std::ranges::replace_if(
      directory, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return directory;
}

// Claude Code names a folder after each directory; long and non-ASCII names are shortened.
bool IsClaudeFolderOf(std::string folder, const std::string& directory) {
  std::string wanted = ClaudeFolder(directory);
  const bool cut = folder.size() > 200;
  for (std::string* name : {&folder, &wanted}) std::erase(*name, '-');
  return cut ? wanted.starts_with(folder.substr(0, folder.size() / 2)) : folder == wanted;
}

// If the file holds a conversation, its ID, which is empty where the agent finds the latest itself.
std::optional<std::string> ConversationIn(const Spec& spec, Tree& state, const std::string& path,
                                          const struct stat& status) {
  const std::string name = NameOf(path);
  const std::string stem = name.substr(0, name.rfind('.'));
  std::string id;
  if (spec.agent == "claude" && GlobMatch("projects/*/*.jsonl", path, '/')) {
    const bool begun = status.st_size > kSurelyBegunBytes ||
                       state.Text(path, kSurelyBegunBytes).find(R"("type":"user")") != name.npos;
    if (begun && IsClaudeFolderOf(NameOf(DirectoryOf(path)), spec.directory)) id = AsUuid(stem);
  } else if (spec.agent == "codex" && GlobMatch("sessions/*/rollout-*.jsonl", path)) {
    id = AsUuid(stem.substr(stem.size() - std::min(stem.size(), kUuidLength)));
  } else if (spec.agent == "copilot" && GlobMatch("session-state/*/events.jsonl", path, '/')) {
    id = AsUuid(NameOf(DirectoryOf(path)));
  } else if ((spec.agent == "gemini" && GlobMatch("tmp/*/chats/session-*", path, '/')) ||
             (spec.agent == "cursor" && path.starts_with("chats/"))) {
    return "";
  }
  return id.empty() ? std::nullopt : std::optional(id);
}

}  // namespace

void RememberLaunch(const v1::LaunchRequest& request, const Spec& spec, v1::StoredSession& record) {
  const v1::Context& context = request.context();
  record.set_directory(context.directory());
  record.set_agent(spec.agent);
  const std::string command =
      Join(std::vector<std::string>(request.argv().begin(), request.argv().end()), " ");
  record.clear_argv();
  if (Redact(command) == command) *record.mutable_argv() = request.argv();
  record.clear_flags();
  if (!context.policy_file().empty()) record.add_flags("--policy=" + context.policy_file());
  for (const v1::FlagSetting& setting : context.settings()) record.add_flags(setting.flag());
  record.clear_variables();
  for (const auto& [name, value] : spec.launch_environment) {
    if (IsKept(spec, name, value)) record.add_variables(name + "=" + value);
  }
}

void RestoreVariables(const v1::StoredSession& record, Spec& spec) {
  for (const std::string& entry : record.variables()) {
    AddEntry(spec.launch_environment, entry);
    AddEntry(spec.environment, entry);
  }
}

void ContinueConversation(Spec& spec, const std::string& directory) {
  if (access(directory.c_str(), F_OK) == -1) return;
  Tree state(directory);
  std::optional<std::string> latest;
  std::pair<time_t, long> latest_time;
  state.Walk("", [&](const std::string& path, const struct stat& status) {
    const std::pair time(ModificationTime(status).tv_sec, ModificationTime(status).tv_nsec);
    if (!S_ISREG(status.st_mode) || time < latest_time) return path != "file-history";
    if (std::optional<std::string> id = ConversationIn(spec, state, path, status)) {
      latest = std::move(id);
      latest_time = time;
    }
    return false;
  });
  if (latest) spec.argv = ContinueArguments(spec.agent, std::move(spec.argv), *latest);
}

}  // namespace agentjail::sessions
