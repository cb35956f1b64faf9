#include "daemon/agents/project_view.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>

#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/agents/state_view.h"
#include "policy/files/session_view.h"

namespace agentjail::agents {
namespace {

std::recursive_mutex made_mutex;
std::map<std::string, std::weak_ptr<const std::string>> made_directories;

// Whether the directory is ours, now or from an earlier launch.
bool MakeOrShare(const Preparation& preparation, const std::string& path) {
  const std::string marker =
      JoinPath(preparation.scratch_directory, "agent-made-" + std::string(BaseName(path)));
  if (preparation.resumed) return preparation.host.Stat(marker).kind == NodeKind::kFile;
  const std::string real = OnHost(preparation.spec, path);
  const auto found = made_directories.find(real);
  const bool is_shared = found != made_directories.end() && !found->second.expired();
  if (mkdir(real.c_str(), 0777) == -1 && !is_shared) return false;
  WriteNewFile(marker, "");
  return true;
}

// The user's own rules for the directory must not be outranked by ours for its entries.
bool PolicyMentions(const FilePolicy& policy, std::string_view name) {
  const auto mentions = [&](const Entry& entry) { return entry.value.find(name) != name.npos; };
  return std::ranges::any_of(policy.read_write, mentions) ||
         std::ranges::any_of(policy.deny, mentions);
}

void OfferWorktrees(const Preparation& preparation, const std::string& path,
                    std::vector<MadeDirectory>& made) {
  const Spec& spec = preparation.spec;
  const bool may_be_used =
      spec.interactive || HasFlag(spec.argv, "--worktree") || HasFlag(spec.argv, "-w");
  if (may_be_used && !preparation.describe_only && MakeOrShare(preparation, path)) {
    made.emplace(made.begin(), OnHost(spec, path));  // Left before its parent.
  }
}

// Returns false if the directory should stay as it is.
bool CopyLocalSettings(const Preparation& preparation, const SettingsFile& file,
                       const std::string& directory, WriteBack& write_back) {
  const Host& host = preparation.host;
  const std::string real = JoinPath(directory, file.name);
  const std::string stand_in = JoinPath(preparation.scratch_directory, "agent-project");
  const std::string copy = JoinPath(stand_in, file.name);
  const std::string base = JoinPath(write_back.base_directory(), file.name);
  const NodeKind kind = host.Stat(real).kind;

  // A new file has to be hidden from git, and only a person ever answers "don't ask again".
  const bool may_add = kind == NodeKind::kAbsent && preparation.spec.interactive &&
                       host.Stat(JoinPath(directory, ".gitignore")).kind == NodeKind::kAbsent;
  const bool wanted = preparation.resumed ? host.Stat(copy).kind != NodeKind::kAbsent
                                          : kind == NodeKind::kFile || may_add;
  if (!wanted || PolicyMentions(preparation.spec.policy->file, BaseName(directory))) return false;

  if (!preparation.describe_only) {
    // Another sandbox may be able to put a link in the directory's place.
    UniqueFd handle = OpenDirectoryHandle(OnHost(preparation.spec, directory));
    const std::string held = JoinPath(PathThrough(handle.get()), file.name);
    write_back.Hold(std::move(handle));
    write_back.AddSettings({file, held, copy, base});
    write_back.AddShown(std::string(file.name));
    if (!preparation.resumed) {
      const std::string text = ReadRegularFile(held, kMaxSettingsBytes).value_or("{}\n");
      MakeDirectories(stand_in);
      WriteNewFile(copy, text);
      WriteNewFile(base, text);
      if (may_add) {
        WriteNewFile(JoinPath(stand_in, ".gitignore"),
                     "/.gitignore\n/" + std::string(file.name) + "\n");
      }
    }
  }
  ShowWithAdditions(preparation, directory, stand_in, {std::string(file.name)});
  preparation.spec.requested_paths.push_back({.path = real,
                                              .access = Access::kWrite,
                                              .path_class = PathClass::kAgentState,
                                              .backing = Backing::kOtherPath,
                                              .content = copy});
  return true;
}

}  // namespace

MadeDirectory::MadeDirectory(std::string path) {
  const std::lock_guard lock(made_mutex);
  std::weak_ptr<const std::string>& shared = made_directories[path];
  path_ = shared.lock();
  if (!path_) shared = path_ = std::make_shared<const std::string>(std::move(path));
}

void MadeDirectory::Leave() {
  const std::lock_guard lock(made_mutex);
  if (path_.use_count() == 1) {
    rmdir(path_->c_str());
    made_directories.erase(*path_);
  }
  path_.reset();
}

std::vector<MadeDirectory> ShowProjectSettings(const Preparation& preparation,
                                               const Profile& profile, WriteBack& write_back) {
  Spec& spec = preparation.spec;
  std::vector<MadeDirectory> made;
  if (Contains(spec.project, spec.home)) return made;
  const std::lock_guard lock(made_mutex);
  for (const std::string_view name : profile.project_directories) {
    const std::string path = JoinPath(spec.project, name);
    // Links in a project are anyone's doing; the built-in rules deal with them.
    if (path == write_back.real_directory() || !ResolvePath(preparation.host, path).links.empty()) {
      continue;
    }
    if (!preparation.describe_only && MakeOrShare(preparation, path))
      made.emplace_back(OnHost(spec, path));
    if (preparation.host.Stat(path).kind != NodeKind::kDirectory) continue;
    const std::string worktrees = JoinPath(path, profile.worktrees);
    if (!profile.worktrees.empty()) OfferWorktrees(preparation, worktrees, made);
    if (profile.local_settings.name.empty() ||
        !CopyLocalSettings(preparation, profile.local_settings, path, write_back)) {
      spec.requested_paths.push_back({.path = path,
                                      .access = Access::kRead,
                                      .path_class = PathClass::kAgentSettings,
                                      .limit_only = true});
    }
    if (!profile.worktrees.empty() &&
        preparation.host.Stat(worktrees).kind == NodeKind::kDirectory) {
      spec.requested_paths.push_back(
          {.path = worktrees, .access = Access::kWrite, .path_class = PathClass::kProject});
    }
  }
  return made;
}

}  // namespace agentjail::agents
