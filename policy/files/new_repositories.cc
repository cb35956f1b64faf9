#include "policy/files/new_repositories.h"

#include <algorithm>

#include "base/path.h"
#include "policy/files/git_config.h"
#include "policy/files/git_layout.h"
#include "policy/files/sensitive_names.h"

namespace agentjail {
namespace {

// What `git init`, `clone`, `remote add`, `push -u` and an identity write, and common preferences.
// Any other key might run something.
bool IsPlainSetting(const GitSetting& setting) {
  constexpr std::string_view kPlain[] = {"core.repositoryformatversion",
                                         "core.filemode",
                                         "core.bare",
                                         "core.logallrefupdates",
                                         "core.ignorecase",
                                         "core.symlinks",
                                         "core.worktree",
                                         "core.autocrlf",
                                         "core.eol",
                                         "core.sparsecheckout",
                                         "core.sparsecheckoutcone",
                                         "remote.url",
                                         "remote.pushurl",
                                         "remote.fetch",
                                         "remote.tagopt",
                                         "remote.promisor",
                                         "remote.partialclonefilter",
                                         "submodule.url",
                                         "submodule.active",
                                         "commit.gpgsign",
                                         "tag.gpgsign",
                                         "gc.auto",
                                         "pull.rebase",
                                         "pull.ff",
                                         "core.precomposeunicode",
                                         "core.quotepath",
                                         "core.longpaths",
                                         "core.safecrlf",
                                         "core.sharedrepository",
                                         "core.untrackedcache",
                                         "core.whitespace",
                                         "index.sparse",
                                         "remote.push",
                                         "remote.pushdefault",
                                         "remote.mirror",
                                         "remote.prune",
                                         "remote.gh-resolved",
                                         "submodule.branch",
                                         "submodule.recurse",
                                         "fetch.prune",
                                         "merge.ff",
                                         "merge.conflictstyle",
                                         "rebase.autostash",
                                         "rebase.autosquash",
                                         "rerere.enabled",
                                         "diff.renames",
                                         "diff.algorithm",
                                         "maintenance.auto",
                                         "lfs.repositoryformatversion"};
  for (const std::string_view section :
       {"user.", "branch.", "extensions.", "push.", "advice.", "color."}) {
    if (setting.key.starts_with(section)) return true;
  }
  return setting.key == "init.defaultbranch" ||
         std::ranges::find(kPlain, setting.key) != std::end(kPlain);
}

void AddRunnableParts(const Host& host, const std::string& git_directory,
                      std::vector<std::string>& parts) {
  const std::string hooks = JoinPath(git_directory, "hooks");
  if (host.Stat(hooks).kind == NodeKind::kSymlink) {
    parts.push_back(hooks);
  } else {
    for (const DirectoryEntry& hook : host.List(hooks, 1024)) {
      if (!hook.name.ends_with(".sample")) parts.push_back(JoinPath(hooks, hook.name));
    }
  }
  for (const std::string_view name : {"config", "config.worktree"}) {
    const std::string file = JoinPath(git_directory, name);
    const NodeKind kind = host.Stat(file).kind;
    if (kind == NodeKind::kAbsent) continue;
    const auto text = host.Read(file, 1 << 20);
    if (kind != NodeKind::kFile || !text ||
        !std::ranges::all_of(ParseGitConfig(*text), IsPlainSetting)) {
      parts.push_back(file);
    }
  }
  // A linked worktree's names the directory two above it.
  const std::string pointer = JoinPath(git_directory, "commondir");
  if (host.Stat(pointer).kind != NodeKind::kAbsent &&
      (BaseName(ParentOf(git_directory)) != "worktrees" ||
       ReadGitPointer(host, pointer, git_directory) != ParentOf(ParentOf(git_directory)))) {
    parts.push_back(pointer);
  }
}

}  // namespace

NameSearch ProjectSearch(const Spec& spec) {
  NameSearch search{spec.project, SensitiveNamePatterns(), /*untracked_only=*/true};
  search.names.emplace_back(".git");
  return search;
}

std::vector<std::string> FindNewGitTriggers(const Spec& spec, const Host& host) {
  std::vector<std::string> parts;
  if (!spec.repositories) return parts;
  for (const std::string& entry : host.Find(ProjectSearch(spec)).paths) {
    if (BaseName(entry) != ".git" || spec.repositories->contains(entry)) continue;
    const std::string directory = host.Stat(entry).kind == NodeKind::kFile
                                      ? ReadGitPointer(host, entry, std::string(ParentOf(entry)))
                                      : ResolvePath(host, entry).path;
    if (!directory.empty()) AddRunnableParts(host, directory, parts);
  }
  // What the sandbox could not write is not its doing.
  std::erase_if(parts, [&](const std::string& part) {
    const PathRule& rule = spec.files.Governing(part);
    return rule.access != Access::kWrite || rule.backing != Backing::kHost;
  });
  return parts;
}

}  // namespace agentjail
