#include "base/session_names.h"

#include <algorithm>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr size_t kMaxSessionName = 40;

// Words that choose a conversation, or run something other than one, wherever they stand.
constexpr std::string_view kConversationFlags[] = {
    "--continue", "--resume", "-r", "--session-id", "--from-pr", "--list-sessions",
    "--help",     "-h",       "-V", "--version",    "-v",        "--no-session-persistence"};

constexpr std::string_view kAgentSubcommands[] = {
    "agents",  "app-server", "apply",      "auth",       "cloud",    "completion",
    "config",  "debug",      "doctor",     "extensions", "features", "fork",
    "help",    "install",    "login",      "logout",     "ls",       "mcp",
    "plugin",  "plugins",    "mcp-server", "resume",     "review",   "setup-token",
    "sandbox", "skills",     "status",     "update",     "upgrade",  "version"};

bool IsNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool ChoosesConversation(std::string_view agent, const std::vector<std::string>& argv) {
  if (argv.size() > 1 && std::ranges::count(kAgentSubcommands, argv[1]) > 0) return true;
  return std::ranges::any_of(argv, [&](std::string_view word) {
    return std::ranges::count(kConversationFlags, word.substr(0, word.find('='))) > 0 ||
           (agent == "claude" && word == "-c") ||
           (agent == "codex" && (word == "resume" || word == "fork" || word == "review"));
  });
}

// `codex exec` takes its own options before `resume`, and the prompt after it.
void ContinueCodex(std::vector<std::string>& argv, const std::string& conversation) {
  const bool unattended =
      std::ranges::count(argv, "exec") > 0 || (argv.size() > 1 && argv[1] == "e");
  auto place = argv.begin() + 1;
  if (unattended) {
    const std::string& last = argv.back();
    const std::string& before = argv[argv.size() - 2];
    const bool is_value = before == "-m" || before == "--model" || before == "-c" ||
                          before == "--config" || before == "-s" || before == "--sandbox";
    const bool is_prompt = argv.size() > 2 && (last == "-" || !last.starts_with('-')) && !is_value;
    place = argv.end() - (is_prompt ? 1 : 0);
  }
  argv.insert(place, {"resume", conversation.empty() ? "--last" : conversation});
}

}  // namespace

std::string SessionNameProblem(std::string_view name) {
  const auto allowed = [](char c) {
    return IsNameCharacter(c) || c == '-' || c == '_' || c == '.';
  };
  if (!name.empty() && name.size() <= kMaxSessionName && std::ranges::all_of(name, allowed) &&
      IsNameCharacter(name.front()) && IsNameCharacter(name.back()) &&
      name.find("..") == name.npos && !name.ends_with(".lock")) {
    return "";
  }
  return "'" + std::string(name.substr(0, 2 * kMaxSessionName)) +
         "' is not a valid session name; use up to " + std::to_string(kMaxSessionName) +
         " letters and digits, with -, _ or a single . between them";
}

std::string NewSessionName() { return "task-" + ToHex(RandomBytes(3)); }

std::string SessionsDirectory(std::string_view state_directory) {
  return JoinPath(state_directory, "sessions");
}

std::string SessionDirectory(std::string_view state_directory, std::string_view name) {
  return JoinPath(SessionsDirectory(state_directory), name);
}

std::string SessionCopy(std::string_view state_directory, std::string_view name) {
  return JoinPath(SessionDirectory(state_directory, name), "project");
}

// No session's name starts with a dot.
std::string FetchedDirectory(std::string_view state_directory, std::string_view id) {
  return JoinPath(SessionDirectory(state_directory, ".fetched"), id);
}

std::string SessionLog(std::string_view state_directory, std::string_view name) {
  return JoinPath(state_directory, "session-logs/" + std::string(name) + ".log");
}

std::vector<std::string> ContinueArguments(std::string_view agent, std::vector<std::string> argv,
                                           const std::string& conversation) {
  if (argv.empty() || ChoosesConversation(agent, argv)) return argv;
  if (agent == "codex") {
    ContinueCodex(argv, conversation);
  } else if (agent == "gemini") {
    argv.insert(argv.begin() + 1, "--resume=" + (conversation.empty() ? "latest" : conversation));
  } else if (agent == "claude" || agent == "copilot" || agent == "cursor") {
    argv.insert(argv.begin() + 1, conversation.empty() ? "--continue" : "--resume=" + conversation);
  }
  return argv;
}

}  // namespace agentjail
