#include "daemon/sessions/copy.h"

#include <fcntl.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "daemon/sessions/clone_file.h"
#include "daemon/sessions/git.h"
#include "daemon/sessions/git_files.h"
#include "daemon/sessions/tree.h"
#include "policy/files/git_layout.h"

namespace agentjail::sessions {
namespace {

constexpr unsigned kMaxCopiers = 4;

struct Copied {
  std::vector<v1::StoredBase::File> files;
  std::vector<std::string> work_trees;  // Each has a `.git`.
  std::vector<std::string> unreadable;
};

void CopyAttributes(int to, const struct stat& status, mode_t least, const std::string& path) {
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, ModificationTime(status)};
  Check(fchmod(to, (status.st_mode & 0777) | least), "chmod", path);
  Check(futimens(to, times), "set the time of", path);
}

// Copies a directory with several threads, each of which takes one directory at a time.
class Copier {
 public:
  Copier(std::string from, std::string to, bool is_git_directory,
         const std::function<bool()>& abandoned, std::set<std::string> left_out)
      : from_(std::move(from)),
        to_(std::move(to)),
        abandoned_(abandoned),
        left_out_(std::move(left_out)),
        waiting_{{"", is_git_directory}} {}

  Copied Run() && {
    Check(mkdir(to_.c_str(), 0700), "mkdir", to_);
    std::vector<std::thread> helpers;
    for (unsigned i = 1; i < std::min(kMaxCopiers, std::thread::hardware_concurrency()); ++i) {
      helpers.emplace_back([this] { Work(); });
    }
    Work();
    for (std::thread& helper : helpers) helper.join();
    if (failure_) std::rethrow_exception(failure_);
    return std::move(all_);
  }

 private:
  struct Task {
    std::string path;
    bool in_git = false;
  };

  void Work() {
    Copied own;
    std::unique_lock lock(mutex_, std::defer_lock);
    try {
      Tree from(from_);
      Tree to(to_);
      for (lock.lock();; --busy_) {
        if (waiting_.empty() && busy_ == 0) changed_.notify_all();
        changed_.wait(lock, [&] { return !waiting_.empty() || busy_ == 0 || failure_; });
        if (waiting_.empty() || failure_) break;
        const Task task = std::move(waiting_.back());
        waiting_.pop_back();
        ++busy_;
        lock.unlock();
        CopyDirectory(from, to, task, own);
        lock.lock();
      }
    } catch (...) {
      if (!lock) lock.lock();
      if (!failure_) failure_ = std::current_exception();
      changed_.notify_all();
    }
    std::ranges::move(own.files, std::back_inserter(all_.files));
    std::ranges::move(own.work_trees, std::back_inserter(all_.work_trees));
    std::ranges::move(own.unreadable, std::back_inserter(all_.unreadable));
  }

  void CopyDirectory(Tree& from, Tree& to, const Task& task, Copied& copied) {
    if (abandoned_()) throw UserError("the launch ended before the project was copied");
    const int source = from.Directory(task.path);
    if (source == -1 || faccessat(source, ".", R_OK | X_OK, 0) == -1) {
      if (errno != ENOENT) copied.unreadable.push_back(task.path);
      return;
    }
    const int target = Check(to.Directory(task.path), "open", task.path);
    for (const std::string& name : NamesIn(source)) {
      // A lock belongs to a git that is running in the project, not in the copy.
      if (task.in_git && name.ends_with(".lock")) continue;
      const Task entry{Beneath(task.path, name), task.in_git || name == ".git"};
      if (left_out_.contains(entry.path)) continue;
      if (name == ".git" && !task.in_git) copied.work_trees.push_back(task.path);
      CopyEntry(source, target, name, entry, copied);
    }
    struct stat status {};
    Check(fstat(source, &status), "examine", task.path);
    CopyAttributes(target, status, S_IRUSR | S_IXUSR, task.path);
  }

  void CopyEntry(int source, int target, const std::string& name, const Task& entry,
                 Copied& copied) {
    struct stat status {};
    struct stat made {};
    if (fstatat(source, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == -1) return;
    if (S_ISDIR(status.st_mode)) {
      Check(mkdirat(target, name.c_str(), 0700), "mkdir", entry.path);
      const std::lock_guard lock(mutex_);
      waiting_.push_back(entry);
      changed_.notify_one();
    } else if (S_ISLNK(status.st_mode)) {
      char link[4096] = {};
      if (readlinkat(source, name.c_str(), link, sizeof link - 1) == -1) return;
      Check(symlinkat(link, target, name.c_str()), "link", entry.path);
      Check(fstatat(target, name.c_str(), &made, AT_SYMLINK_NOFOLLOW), "examine", entry.path);
    } else if (S_ISREG(status.st_mode)) {
      const UniqueFd file(
          openat(source, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
      if (!file && errno == EACCES) copied.unreadable.push_back(entry.path);
      if (!file && (errno == EACCES || errno == ENOENT)) return;
      Check(fstat(Check(file.get(), "open", entry.path), &status), "examine", entry.path);
      const UniqueFd copy = CloneFile(file.get(), status, target, name);
      CopyAttributes(copy.get(), status, 0, entry.path);
      Check(fstat(copy.get(), &made), "examine", entry.path);
    } else {
      return;
    }
    if (entry.in_git) return;
    v1::StoredBase::File& file = copied.files.emplace_back();
    file.set_path(entry.path);
    file.set_mode(ModeOf(status));
    file.set_origin_stamp(StampOf(status));
    file.set_copy_stamp(StampOf(made));
  }

  const std::string from_;
  const std::string to_;
  const std::function<bool()>& abandoned_;
  const std::set<std::string> left_out_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Task> waiting_;
  int busy_ = 0;
  std::exception_ptr failure_;
  Copied all_;
};

// A linked worktree or a submodule shares its git directory with what lies outside the project, so
// its copy gets a whole one of its own.
void CopyGitDirectory(const GitLayout& layout, const std::string& copy,
                      const std::function<bool()>& abandoned) {
  std::set<std::string> left_out = {"modules"};  // Each submodule gets its own, as here.
  const bool linked = layout.git_directory != layout.common_directory;
  if (linked) {
    left_out.insert({"worktrees", "index", "HEAD", "config.worktree", "MERGE_HEAD", "rebase-merge",
                     "rebase-apply", "sequencer"});
  }
  RemoveTree(copy);
  Copier(layout.common_directory, copy, true, abandoned, left_out).Run();
  if (linked) {
    namespace fs = std::filesystem;
    const std::string own = JoinPath(copy, "agentjail-worktree");
    Copier(layout.git_directory, own, true, abandoned, {"modules", "gitdir", "commondir", "locked"})
        .Run();
    fs::copy(own, copy,
             fs::copy_options::recursive | fs::copy_options::overwrite_existing |
                 fs::copy_options::skip_symlinks);
    RemoveTree(own);
  }
  for (const char* name : {"config", "config.worktree"}) ForgetWorkTree(JoinPath(copy, name));
}

void DetachRepository(const Host& host, const std::string& project, const std::string& copy,
                      const std::string& path, const std::function<bool()>& abandoned) {
  const std::string work_tree = Beneath(project, path);
  const std::string entry = JoinPath(work_tree, ".git");
  const std::string copied_entry = JoinPath(Beneath(copy, path), ".git");
  if (host.Stat(entry).kind == NodeKind::kDirectory) return;
  const std::string target = host.Stat(entry).kind == NodeKind::kFile
                                 ? ReadGitPointer(host, entry, work_tree)
                                 : ResolvePath(host, entry).path;
  if (!target.empty() && Contains(project, target)) {
    // Where the copy is used at its own path, an absolute pointer would lead to the project.
    const std::string relative = std::filesystem::path(target).lexically_relative(work_tree);
    RemoveTree(copied_entry);
    WriteAll(Open(copied_entry, O_WRONLY | O_CREAT | O_EXCL, 0644).get(),
             "gitdir: " + relative + "\n", copied_entry);
  } else if (const std::optional<GitLayout> layout = ReadGitLayout(host, work_tree)) {
    CopyGitDirectory(*layout, copied_entry, abandoned);
  }
}

void AddRepositories(const std::string& root, std::vector<std::string> work_trees,
                     v1::StoredBase& base) {
  Tree tree(root);
  std::ranges::sort(work_trees);
  for (const std::string& path : work_trees) {
    if (const std::optional<std::string> directory = FindGitDirectory(tree, path)) {
      *base.add_repositories() = ReadRefs(tree, path, *directory);
    }
  }
}

}  // namespace

ProjectCopy CopyProject(const Host& host, const std::string& project, const std::string& copy,
                        const std::function<bool()>& abandoned,
                        const std::set<std::string>& left_out) {
  Copied copied = Copier(project, copy, false, abandoned, left_out).Run();
  for (const std::string& path : copied.work_trees) {
    DetachRepository(host, project, copy, path, abandoned);
  }
  ProjectCopy result{.unreadable = std::move(copied.unreadable)};
  for (v1::StoredBase::File& file : copied.files) *result.base.add_files() = std::move(file);
  AddRepositories(copy, std::move(copied.work_trees), result.base);
  return result;
}

v1::StoredBase DescribeBase(const std::string& directory) {
  v1::StoredBase base;
  std::vector<std::string> work_trees;
  Tree(directory).Walk("", [&](const std::string& path, const struct stat& status) {
    if (NameOf(path) == ".git") {
      work_trees.push_back(DirectoryOf(path));
      return false;
    }
    if (ModeOf(status) == 0) return false;
    v1::StoredBase::File& file = *base.add_files();
    file.set_path(path);
    file.set_mode(ModeOf(status));
    file.set_origin_stamp(StampOf(status));
    return true;
  });
  AddRepositories(directory, std::move(work_trees), base);
  return base;
}

}  // namespace agentjail::sessions
