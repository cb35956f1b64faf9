#include "policy/files/git_paths.h"

#include "base/path.h"

namespace agentjail {
namespace {

constexpr int kMaxIncludeDepth = 10;  // Git's own.
constexpr int kMaxModuleDepth = 8;
constexpr size_t kMaxGitEntries = 1024;

// Each takes three mounts. Past this, all but the launch's own are read-only as a whole.
constexpr size_t kMaxSeparateWorktrees = 24;

constexpr std::string_view kCommonHooks[] = {"pre-commit",
                                             "prepare-commit-msg",
                                             "commit-msg",
                                             "post-commit",
                                             "pre-rebase",
                                             "post-checkout",
                                             "post-merge",
                                             "pre-push",
                                             "post-rewrite",
                                             "pre-merge-commit",
                                             "reference-transaction",
                                             "post-index-change"};

}  // namespace

GitGuard::GitGuard(RuleBuilder& rules) : rules_(rules) {
  const std::string config = rules.FromVariable("XDG_CONFIG_HOME", ".config");
  for (const std::string& file : {std::string("/etc/gitconfig"), JoinPath(config, "git/config"),
                                  rules.FromVariable("GIT_CONFIG_GLOBAL", ".gitconfig")}) {
    ReadConfig(file, /*users_own=*/true, kMaxIncludeDepth, user_settings_);
  }
  for (const auto& [key, value] : user_settings_) {
    const std::string path = ExpandHome(value, rules.spec().home);
    const bool names_file = key == "core.excludesfile" || key == "core.attributesfile" ||
                            key == "core.hookspath" || key == "commit.template" ||
                            key == "init.templatedir";
    if (names_file && path.starts_with('/')) rules.Reveal(path, PathClass::kHome);
  }
}

void GitGuard::ProtectObeyed(std::string path) {
  rules_.Protect(std::move(path), PathClass::kTrigger, /*quarantine=*/true);
}

void GitGuard::ReadConfig(const std::string& file, bool users_own, int depth,
                          std::vector<GitSetting>& into) {
  if (users_own) rules_.Reveal(file, PathClass::kHome);
  ProtectObeyed(file);
  const auto text = rules_.host().Read(ResolvePath(rules_.host(), file).path, 4 << 20);
  if (!text || depth == 0) return;
  for (GitSetting& setting : ParseGitConfig(*text)) {
    // Whatever its condition: the agent can change the branch that one depends on.
    if (setting.key != "include.path" && setting.key != "includeif.path") {
      into.push_back(std::move(setting));
    } else if (!setting.value.empty() && ++includes_ < kMaxGitEntries) {
      ReadConfig(JoinPath(ParentOf(file), ExpandHome(setting.value, rules_.spec().home)), users_own,
                 depth - 1, into);
    }
  }
}

void GitGuard::Protect(const GitLayout& repository) {
  const std::string entry = JoinPath(repository.work_tree, ".git");
  if (rules_.host().Stat(entry).kind == NodeKind::kFile) rules_.Protect(entry, PathClass::kTrigger);
  ProtectDirectory(repository.common_directory, repository.work_tree);
  ProtectWorktrees(repository);
  ProtectSubmodules(JoinPath(repository.common_directory, "modules"), kMaxModuleDepth);
  if (repository.git_directory != repository.common_directory) {
    ProtectSubmodules(JoinPath(repository.git_directory, "modules"), kMaxModuleDepth);
  }
}

void GitGuard::ProtectDirectory(const std::string& git_directory, const std::string& work_tree) {
  const std::string entry = JoinPath(work_tree, ".git");
  rules_.KeepLinks(ResolvePath(rules_.host(), entry), {.shown = false, .pinned = true});
  ProtectObeyed(JoinPath(git_directory, "commondir"));
  ProtectHooks(JoinPath(git_directory, "hooks"), work_tree);

  std::vector<GitSetting> settings = user_settings_;
  for (const std::string_view name : {"config", "config.worktree"}) {
    ReadConfig(JoinPath(git_directory, name), /*users_own=*/false, kMaxIncludeDepth, settings);
  }
  for (const auto& [key, value] : settings) {
    const std::string path = JoinPath(work_tree, ExpandHome(value, rules_.spec().home));
    if (key == "core.hookspath" && !value.empty()) ProtectHooks(path, work_tree);
    if (key == "core.fsmonitor" && value.find('/') != std::string::npos) ProtectObeyed(path);
  }
}

void GitGuard::ProtectHooks(const std::string& directory, const std::string& work_tree) {
  const Host& host = rules_.host();
  const ResolvedPath resolved = ResolvePath(host, directory);
  if (Contains(resolved.path, work_tree)) {
    for (const std::string_view hook : kCommonHooks) ProtectObeyed(JoinPath(directory, hook));
    return;
  }
  ProtectObeyed(directory);
  // Husky's stubs in .husky/_ run the scripts beside that directory.
  if (BaseName(resolved.path) == "_" && ParentOf(resolved.path) != work_tree) {
    rules_.Protect(std::string(ParentOf(resolved.path)), PathClass::kTrigger);
  }
  for (const DirectoryEntry& entry : host.List(resolved.path, kMaxGitEntries)) {
    if (entry.kind == NodeKind::kSymlink) ProtectObeyed(JoinPath(resolved.path, entry.name));
  }
}

void GitGuard::ProtectWorktrees(const GitLayout& repository) {
  const std::string all = JoinPath(repository.common_directory, "worktrees");
  std::vector<DirectoryEntry> entries = rules_.host().List(all, kMaxSeparateWorktrees + 1);
  if (entries.size() > kMaxSeparateWorktrees) {
    rules_.Protect(all, PathClass::kTrigger);
    entries.clear();
    if (repository.git_directory != repository.common_directory) {
      const Access access = rules_.spec().files.Governing(repository.git_directory).access;
      rules_.Grant(repository.git_directory, access, PathClass::kProject);
      entries.push_back({std::string(BaseName(repository.git_directory)), NodeKind::kDirectory});
    }
  }
  for (const DirectoryEntry& entry : entries) {
    if (entry.kind != NodeKind::kDirectory) continue;
    const std::string directory = JoinPath(all, entry.name);
    for (const std::string_view name : {"commondir", "gitdir", "config.worktree"}) {
      ProtectObeyed(JoinPath(directory, name));
    }
  }
}

void GitGuard::ProtectSubmodules(const std::string& directory, int depth) {
  if (depth == 0) return;
  const Host& host = rules_.host();
  for (const DirectoryEntry& entry : host.List(directory, kMaxGitEntries)) {
    if (entry.kind != NodeKind::kDirectory) continue;
    const std::string child = JoinPath(directory, entry.name);
    if (host.Stat(JoinPath(child, "HEAD")).kind == NodeKind::kAbsent) {
      ProtectSubmodules(child, depth - 1);  // A submodule's name may hold slashes.
      continue;
    }
    const std::string work_tree = ConfiguredWorkTree(host, child);
    const std::string pointer = JoinPath(work_tree, ".git");
    if (!work_tree.empty() && host.Stat(pointer).kind == NodeKind::kFile) {
      rules_.Protect(pointer, PathClass::kTrigger);
    }
    ProtectDirectory(child, work_tree.empty() ? child : work_tree);
    ProtectSubmodules(JoinPath(child, "modules"), depth - 1);
  }
}

}  // namespace agentjail
