#include "policy/files/git_layout.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/files/git_config.h"

namespace agentjail {

std::string ReadGitPointer(const Host& host, const std::string& file, const std::string& base) {
  const std::string text = host.Read(file, 8192).value_or("");
  std::string_view path = Trim(text);
  if (path.starts_with("gitdir:")) path = Trim(path.substr(7));
  return path.empty() ? "" : ResolvePath(host, JoinPath(base, path)).path;
}

std::string ConfiguredWorkTree(const Host& host, const std::string& git_directory) {
  const std::string config = host.Read(JoinPath(git_directory, "config"), 1 << 20).value_or("");
  for (const GitSetting& setting : ParseGitConfig(config)) {
    if (setting.key == "core.worktree") {
      return ResolvePath(host, JoinPath(git_directory, setting.value)).path;
    }
  }
  return "";
}

std::optional<GitLayout> ReadGitLayout(const Host& host, const std::string& directory) {
  const std::string entry = JoinPath(directory, ".git");
  const NodeKind kind = host.Stat(entry).kind;
  if (kind == NodeKind::kDirectory) return GitLayout{directory, entry, entry};
  if (kind != NodeKind::kFile && kind != NodeKind::kSymlink) return std::nullopt;

  const std::string target = kind == NodeKind::kFile ? ReadGitPointer(host, entry, directory)
                                                     : ResolvePath(host, entry).path;
  if (target.empty() || host.Stat(JoinPath(target, "HEAD")).kind == NodeKind::kAbsent) {
    return std::nullopt;
  }
  // The shared directory is told from the place, since `commondir` could name any repository.
  const std::string common(ParentOf(ParentOf(target)));
  if (BaseName(ParentOf(target)) == "worktrees" && !Contains(directory, target) &&
      host.Stat(JoinPath(common, "HEAD")).kind != NodeKind::kAbsent &&
      ReadGitPointer(host, JoinPath(target, "gitdir"), target) == entry) {
    return GitLayout{directory, target, common};
  }
  if (Contains(directory, target) || ConfiguredWorkTree(host, target) == directory) {
    return GitLayout{directory, target, target};
  }
  return std::nullopt;
}

}  // namespace agentjail
