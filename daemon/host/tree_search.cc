#include "daemon/host/tree_search.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/clock.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/host/local_host.h"

namespace agentjail {
namespace {

// The walk is breadth-first, so what the bounds leave out lies deepest.
constexpr size_t kMaxWalkedEntries = 1'000'000;
constexpr size_t kMaxWalkedDirectories = 30'000;

constexpr std::string_view kNeverEntered[] = {".git", "node_modules", "site-packages", ".venv",
                                              "__pycache__"};

constexpr int64_t kNanosecondsInSecond = 1'000'000'000;

bool IsNeverEntered(const std::string& directory) {
  return std::ranges::find(kNeverEntered, BaseName(directory)) != std::end(kNeverEntered) ||
         directory == "/proc" || directory == "/sys" || directory == "/dev";
}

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

TreeSearch::Stamp TreeSearch::StampOf(const std::string& path, bool follow) {
  struct stat status {};
  if ((follow ? stat : lstat)(path.c_str(), &status) == -1) return {};
  return {ChangeTime(status).tv_sec * kNanosecondsInSecond + ChangeTime(status).tv_nsec,
          status.st_mode, static_cast<int64_t>(status.st_ino), static_cast<int64_t>(status.st_dev)};
}

// A file's clock is coarse, and a second change within one tick would leave the same stamp. One
// that is so recent is therefore made to match no other.
TreeSearch::Stamp TreeSearch::SettledStampOf(const std::string& path, bool follow) {
  Stamp stamp = StampOf(path, follow);
  const int64_t changed = stamp[0];
  const bool whole_seconds = changed % kNanosecondsInSecond == 0;
  const int64_t tick = whole_seconds ? 2 * kNanosecondsInSecond : kNanosecondsInSecond / 50;
  if (std::abs(MicrosecondsNow() * 1000 - changed) < tick) stamp[0] = -1;
  return stamp;
}

NameMatches TreeSearch::Matches() {
  const std::lock_guard lock(mutex_);
  if (!root_.listed || InodeOf(search_.root) != root_inode_ || IgnoreRulesChanged()) {
    Restart();
  } else {
    const bool had_events = NoteEvents();
    if (CheckUnwatched() || had_events) Walk();
    if (has_new_ignore_file_) Restart();
  }
  return {search_.untracked_only ? Untracked() : std::vector(found_.begin(), found_.end()),
          complete_};
}

void TreeSearch::Restart() {
  Forget(root_);
  events_.Drain([](const FileEvents::Event&) {});
  root_.path = search_.root;
  root_inode_ = InodeOf(search_.root);
  ignore_files_.clear();
  has_new_ignore_file_ = false;
  if (search_.untracked_only) {
    git_inode_ = InodeOf(JoinPath(search_.root, ".git"));
    const std::string excludes = JoinPath(search_.root, ".git/info/exclude");
    ignore_files_[excludes] = SettledStampOf(excludes, /*follow=*/true);
    git_.emplace(search_.root);
  }
  Walk();
}

bool TreeSearch::IgnoreRulesChanged() const {
  const auto changed = [](const auto& file) {
    return StampOf(file.first, /*follow=*/true) != file.second;
  };
  return git_ && (InodeOf(JoinPath(search_.root, ".git")) != git_inode_ ||
                  std::ranges::any_of(ignore_files_, changed));
}

// Returns whether there were any.
bool TreeSearch::NoteEvents() {
  bool any = false;
  bool lost = false;
  events_.Drain([&](const FileEvents::Event& event) {
    lost |= (event.what & FileEvents::kLost) != 0;
    const auto found = watched_.find(event.watch);
    if (found == watched_.end()) return;
    any = true;
    Directory& directory = *found->second;
    const bool ended = (event.what & FileEvents::kWatchEnded) != 0;
    if (ended) Unwatch(directory);
    directory.state = std::max(directory.state, ended ? State::kMayHaveChanged : State::kChanged);
  });
  if (!lost) return any;
  for (const auto& [watch, directory] : watched_) {
    directory->state = std::max(directory->state, State::kMayHaveChanged);
  }
  return true;
}

// Returns whether any changed. It also takes the watches that have become free.
bool TreeSearch::CheckUnwatched() {
  bool any = false;
  bool watches_left = true;
  for (Directory* directory : unwatched_) {
    if (watches_left && directory->listed) watches_left = Watch(*directory);
    if (StampOf(directory->path) == directory->stamp) continue;
    directory->state = State::kChanged;
    any = true;
  }
  std::erase_if(unwatched_, [](const Directory* directory) { return directory->watch != -1; });
  return any;
}

// Touches the disk only for the directories that are not current.
void TreeSearch::Walk() {
  found_.clear();
  unwatched_.clear();
  complete_ = true;
  size_t entries = 0;
  size_t directories = 0;
  for (std::deque<Directory*> queue = {&root_}; !queue.empty(); queue.pop_front()) {
    Directory& directory = *queue.front();
    if (entries >= kMaxWalkedEntries || directories >= kMaxWalkedDirectories) {
      complete_ = false;
      Forget(directory);
      continue;
    }
    const bool changed =
        directory.state == State::kChanged ||
        (directory.state == State::kMayHaveChanged && StampOf(directory.path) != directory.stamp);
    directory.state = State::kCurrent;
    if (changed) List(directory, kMaxWalkedEntries - entries);
    if (directory.watch == -1) unwatched_.push_back(&directory);
    directories += directory.listed ? 1 : 0;
    entries += directory.entries;
    found_.insert(directory.matches.begin(), directory.matches.end());
    for (auto& [name, child] : directory.children) queue.push_back(&child);
  }
  if (entries >= kMaxWalkedEntries) complete_ = false;
}

void TreeSearch::List(Directory& directory, size_t max_entries) {
  const std::string& path = directory.path;
  directory.stamp = SettledStampOf(path);
  if (!S_ISDIR(directory.stamp[1]) || (&directory != &root_ && IsIgnored(path))) {
    Forget(directory);  // Its stamp will tell if it becomes a repository.
    directory.state = State::kCurrent;
    return;
  }
  Watch(directory);
  const std::vector<DirectoryEntry> entries = ListDirectory(path, max_entries);
  if (entries.size() == max_entries) directory.state = State::kChanged;  // There may be more.
  directory.entries = entries.size();
  directory.matches.clear();
  std::map<std::string, Directory> before = std::exchange(directory.children, {});
  for (const DirectoryEntry& entry : entries) {
    const auto matches = [&](const std::string& name) { return MatchesName(name, entry.name); };
    if (std::ranges::any_of(search_.names, matches)) {
      directory.matches.push_back(JoinPath(path, entry.name));
    }
    if (git_ && entry.name == ".gitignore") {
      const std::string file = JoinPath(path, entry.name);
      const bool is_new = ignore_files_.emplace(file, SettledStampOf(file, /*follow=*/true)).second;
      has_new_ignore_file_ |= is_new && directory.listed;
    }
    if (entry.kind != NodeKind::kDirectory) continue;
    if (auto known = before.extract(entry.name)) {
      // Another directory may have taken its name, of which its own watch says nothing.
      known.mapped().state = std::max(known.mapped().state, State::kMayHaveChanged);
      directory.children.insert(std::move(known));
    } else if (std::string child = JoinPath(path, entry.name); !IsNeverEntered(child)) {
      directory.children[entry.name].path = std::move(child);
    }
  }
  for (auto& [name, gone] : before) Forget(gone);
  directory.listed = true;
}

// Returns false if no watch is to be had.
bool TreeSearch::Watch(Directory& directory) {
  const int watch = events_.Watch(directory.path, FileEvents::kEntries | FileEvents::kNoFollow);
  const bool watches_left = watch != -1 || (errno != ENOSPC && errno != ENOMEM);
  if (watch != directory.watch) Unwatch(directory);
  if (watch == -1) return watches_left;
  // After a move or a bind mount, two names have one watch. The second goes by its stamp.
  if (watched_.emplace(watch, &directory).second) directory.watch = watch;
  return true;
}

void TreeSearch::Unwatch(Directory& directory) {
  if (directory.watch == -1) return;
  events_.Unwatch(directory.watch);
  watched_.erase(std::exchange(directory.watch, -1));
}

void TreeSearch::Forget(Directory& directory) {
  Unwatch(directory);
  for (auto& [name, child] : directory.children) Forget(child);
  directory.children.clear();
  directory.matches.clear();
  directory.entries = 0;
  directory.listed = false;
  directory.state = State::kChanged;
}

bool TreeSearch::IsIgnored(const std::string& directory) const {
  if (!git_) return false;
  // libgit2 would wait for ever on a FIFO of this name.
  for (std::string_view above = directory; Contains(search_.root, above); above = ParentOf(above)) {
    struct stat status {};
    if (stat(JoinPath(above, ".gitignore").c_str(), &status) == 0 && !S_ISREG(status.st_mode))
      return false;
    if (above == "/") break;
  }
  // An ignored directory that is a repository still has hooks.
  return git_->IgnoresDirectory(directory) && InodeOf(JoinPath(directory, ".git")) == 0;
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
