#include "daemon/host/tree_search.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "base/path.h"
#include "base/text.h"
#include "daemon/host/local_host.h"

namespace agentjail {
namespace {

// The walk is breadth-first, so what the bounds leave out lies deepest.
constexpr size_t kMaxWalkedEntries = 1'000'000;
constexpr size_t kMaxWalkedDirectories = 30'000;

constexpr std::string_view kNeverEntered[] = {".git", "node_modules", "site-packages", ".venv",
                                              "__pycache__"};

ino_t InodeOf(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

bool MatchesName(std::string_view pattern, std::string_view name) {
  // Most names fail on their last letter, at less cost.
  const bool plain_end = std::string_view("*?]").find(pattern.back()) == std::string_view::npos;
  return (!plain_end || pattern.back() == name.back()) && GlobMatch(pattern, name);
}

}  // namespace

bool TreeSearch::Answers(const NameSearch& search) const {
  return search.root == search_.root && search.names == search_.names &&
         search.untracked_only == search_.untracked_only;
}

NameMatches TreeSearch::Matches() {
  const std::lock_guard lock(mutex_);
  if (!current_ || InodeOf(search_.root) != root_inode_ || !CatchUp()) Restart();
  return {search_.untracked_only ? Untracked() : std::vector(found_.begin(), found_.end()),
          complete_};
}

void TreeSearch::Restart() {
  if (!events_ || events_->fd() == -1) events_.emplace();
  for (const auto& [watch, directory] : watched_) events_->Unwatch(watch);
  events_->Drain([](const FileEvents::Event&) {});
  watched_.clear();
  found_.clear();
  current_ = complete_ = true;
  entries_seen_ = directories_seen_ = 0;
  root_inode_ = InodeOf(search_.root);
  if (search_.untracked_only) git_.emplace(search_.root);
  Walk(search_.root);
}

// Returns false if only a new walk can tell what changed.
bool TreeSearch::CatchUp() {
  bool followed = true;
  std::vector<std::string> new_directories;
  events_->Drain([&](const FileEvents::Event& event) {
    const std::string_view name = event.name;
    const auto directory = watched_.find(event.watch);
    if ((event.what & FileEvents::kLost) != 0) followed = false;
    if (directory == watched_.end()) return;
    if ((event.what & FileEvents::kWatchEnded) != 0)
      return static_cast<void>(watched_.erase(directory));
    if (name.empty()) return;
    const bool is_directory = event.is_directory;
    const std::string path = JoinPath(directory->second, name);
    if (name == ".gitignore" || (name == ".git" && directory->second == search_.root))
      followed = false;
    if (is_directory && (event.what & FileEvents::kMovedOut) != 0) followed = false;
    if ((event.what & (FileEvents::kRemoved | FileEvents::kMovedOut)) != 0)
      return static_cast<void>(found_.erase(path));
    Consider(directory->second, name);
    if (is_directory) new_directories.push_back(path);
  });
  if (!followed) return false;
  const bool was_complete = complete_;
  for (const std::string& directory : new_directories) {
    if (Enters(directory)) Walk(directory);
  }
  return complete_ || !was_complete;  // The counts include what has since been deleted.
}

void TreeSearch::Consider(const std::string& directory, std::string_view name) {
  const auto matches = [&](const std::string& pattern) { return MatchesName(pattern, name); };
  if (std::ranges::any_of(search_.names, matches)) found_.insert(JoinPath(directory, name));
}

bool TreeSearch::Enters(const std::string& directory) const {
  if (std::ranges::find(kNeverEntered, BaseName(directory)) != std::end(kNeverEntered))
    return false;
  if (directory == "/proc" || directory == "/sys" || directory == "/dev") return false;
  if (!git_) return true;
  // libgit2 would wait for ever on a FIFO of this name.
  for (std::string_view above = directory; Contains(search_.root, above); above = ParentOf(above)) {
    struct stat status {};
    if (stat(JoinPath(above, ".gitignore").c_str(), &status) == 0 && !S_ISREG(status.st_mode))
      return true;
    if (above == "/") break;
  }
  // An ignored directory that is a repository still has hooks.
  return !git_->IgnoresDirectory(directory) || InodeOf(JoinPath(directory, ".git")) != 0;
}

void TreeSearch::Walk(const std::string& top) {
  for (std::deque<std::string> queue = {top}; !queue.empty(); queue.pop_front()) {
    if (entries_seen_ >= kMaxWalkedEntries || ++directories_seen_ > kMaxWalkedDirectories) {
      complete_ = false;
      return;
    }
    const std::string& directory = queue.front();
    const int watch = events_->Watch(directory, FileEvents::kEntries | FileEvents::kNoFollow);
    if (watch != -1) {
      watched_[watch] = directory;
    } else if (errno == ENOSPC || errno == EBADF || errno == ENOMEM) {
      current_ = false;  // Out of watches: every launch walks the tree.
    }
    for (const DirectoryEntry& entry :
         ListDirectory(directory, kMaxWalkedEntries - entries_seen_)) {
      ++entries_seen_;
      Consider(directory, entry.name);
      if (entry.kind != NodeKind::kDirectory) continue;
      if (std::string child = JoinPath(directory, entry.name); Enters(child)) {
        queue.push_back(std::move(child));
      }
    }
  }
  if (entries_seen_ >= kMaxWalkedEntries) complete_ = false;
}

std::vector<std::string> TreeSearch::Untracked() {
  std::vector<std::string> untracked;
  std::map<std::string, std::vector<std::string>> by_work_tree;
  for (const std::string& path : found_) {
    std::string_view work_tree = ParentOf(path);
    while (work_tree != search_.root && !found_.contains(JoinPath(work_tree, ".git"))) {
      work_tree = ParentOf(work_tree);
    }
    (BaseName(path) == ".git" ? untracked : by_work_tree[std::string(work_tree)]).push_back(path);
  }
  for (auto& [work_tree, paths] : by_work_tree) {
    std::optional<GitFacts> nested;
    const GitFacts& git = work_tree == search_.root ? *git_ : nested.emplace(work_tree);
    Tracking& known = tracking_[work_tree];
    if (std::string version = git.IndexVersion();
        version != known.index_version || paths != known.asked) {
      known = {std::move(version), paths, git.Tracks(paths)};
    }
    for (size_t i = 0; i < paths.size(); ++i) {
      if (!known.tracked[i]) untracked.push_back(std::move(paths[i]));
    }
  }
  return untracked;
}

}  // namespace agentjail
