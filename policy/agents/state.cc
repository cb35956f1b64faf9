#include "policy/agents/state.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/agents/logins.h"
#include "policy/agents/settings.h"

namespace agentjail::agents {
namespace {

constexpr std::string_view kCommonTriggers[] = {".env*",        ".git",
                                                "agents",       "bin",
                                                "commands",     "extensions",
                                                "hooks",        "hooks.json",
                                                "node_modules", "plugins",
                                                "scripts",      "skills",
                                                "*.sh",         "*.bash",
                                                "*.zsh",        "*.py",
                                                "*.js",         "*.[cm]js",
                                                "*.ts",         "*.rb",
                                                "*.pl",         "*.agentjail-backup"};
constexpr std::string_view kTemporaryNames[] = {"*.lock", "*.lock.*", "*.tmp",  "*.tmp[.-]*",
                                                ".tmp*",  "*.new-*",  "*.sock", "*-journal"};
constexpr std::string_view kDatabaseNames[] = {"*.sqlite", "*.db", "*-wal", "*-shm"};

bool MatchesAny(Names globs, std::string_view name) {
  return std::ranges::any_of(globs, [&](std::string_view glob) { return GlobMatch(glob, name); });
}

}  // namespace

StateLayout::StateLayout(const Profile& profile, const Host& host, const std::string& directory)
    : profile_(profile) {
  std::string text = ReadSettingsText(host, JoinPath(directory, "hooks.json"));
  for (const SettingsFile& file : profile.settings) {
    text += ReadSettingsText(host, JoinPath(directory, file.name));
  }
  for (const std::string_view name : {BaseName(directory), profile.state_name}) {
    const std::string prefix = std::string(name) + "/";
    for (size_t at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at)) {
      at += prefix.size();
      referenced_.insert(text.substr(at, text.find_first_of("/\\\"' \t\r\n;&|)", at) - at));
    }
  }
}

Role StateLayout::RoleOf(std::string_view name, const Node& node) const {
  if (std::ranges::count(profile_.settings, name, &SettingsFile::name) > 0 ||
      name == profile_.home_settings.name) {
    return Role::kSettings;
  }
  // A rule that denies reading the login refers to it too.
  if (IsListed(name) || IsLogin(profile_.name, name)) return Role::kState;
  if (MatchesAny(profile_.disposable, name) || MatchesAny(kTemporaryNames, name)) {
    return Role::kDisposable;
  }
  const bool is_program = node.kind == NodeKind::kFile && (node.mode & 0111) != 0;
  if (is_program || referenced_.contains(name) || MatchesAny(profile_.triggers, name) ||
      MatchesAny(kCommonTriggers, name)) {
    return Role::kTrigger;
  }
  return MatchesAny(kDatabaseNames, name) ? Role::kDatabase : Role::kState;
}

bool StateLayout::IsRoutine(std::string_view path) const {
  return MatchesAny(profile_.routine, path);
}

bool StateLayout::IsListed(std::string_view name) const {
  return std::ranges::any_of(profile_.state, [&](std::string_view listed) {
    return listed.substr(0, listed.find('/')) == name;
  });
}

}  // namespace agentjail::agents
