#include "daemon/sessions/changes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "daemon/sessions/guard.h"
#include "daemon/sessions/history.h"
#include "daemon/sessions/report.h"

namespace agentjail::sessions {
namespace {

class ChangeFinder {
 public:
  ChangeFinder(Workspace& workspace, const Guard& guard, bool with_ignored)
      : workspace_(workspace), guard_(guard), with_ignored_(with_ignored) {}

  Changes Run(const std::vector<v1::StoredApply>& applied) && {
    for (v1::StoredBase::File& file : *workspace_.base.mutable_files()) first_[file.path()] = &file;
    ReadPresent();
    for (const std::string& path : work_trees_) NoteRepository(path);
    for (const auto& [path, file] : first_) {
      if (!left_out_.contains(path)) changes_.base[path] = {file->mode(), file->id()};
    }
    if (workspace_.places.other_clone) StartFromSharedCommit();
    for (const v1::StoredApply& apply : applied) MovePast(apply);
    for (const auto& [path, entry] : changes_.base) Compare(path);
    for (const auto& [path, entry] : present_) Compare(path);
    NameIgnoredChanges();
    return std::move(changes_);
  }

 private:
  v1::StoredBase::File* FirstAt(const std::string& path) const {
    const auto found = first_.find(path);
    return found == first_.end() ? nullptr : found->second;
  }

  // What the session began to ignore still counts, if it was there at the start.
  bool LeavesOut(const std::string& path, bool is_directory) {
    const v1::StoredBase::File* first = FirstAt(path);
    if (with_ignored_ || (first != nullptr && !first->ignored())) return false;
    return workspace_.IsIgnored(path, is_directory);
  }

  void ReadPresent() {
    const std::vector<std::string> closed =
        workspace_.work.Walk("", [&](const std::string& path, const struct stat& status) {
          if (NameOf(path) == ".git") {
            work_trees_.push_back(DirectoryOf(path));
            return false;
          }
          if (workspace_.IsNewWorktree(path)) return false;
          if (ModeOf(status) != 0) ReadEntry(path, status);
          return true;
        });
    for (const std::string& directory : closed) {
      if (!directory.empty() && left_out_.contains(directory)) continue;
      changes_.left_behind.push_back(directory +
                                     "/ cannot be read, so it is left out; change its mode");
      closed_.push_back(directory);
    }
    for (const auto& [path, file] : first_) {
      if (present_.contains(path) || left_out_.contains(path)) continue;
      if (LeavesOut(path, S_ISDIR(file->mode()))) {
        left_out_.insert(path);
        if (!S_ISDIR(file->mode())) ignored_changes_.insert(path);
      } else if (!S_ISDIR(file->mode())) {
        workspace_.Record(*file);
      }
    }
  }

  void ReadEntry(const std::string& path, const struct stat& status) {
    v1::StoredBase::File* first = FirstAt(path);
    const bool is_directory = S_ISDIR(status.st_mode);
    const bool untouched = first != nullptr && first->copy_stamp() == StampOf(status);
    if (LeavesOut(path, is_directory)) {
      left_out_.insert(path);
      if (!is_directory && !untouched && (first == nullptr || first->copy_stamp() != 0)) {
        ignored_changes_.insert(path);
      }
      return;
    }
    if (untouched && !is_directory) {
      present_[path] = {first->mode(), first->id()};
      return;
    }
    if (first != nullptr && !S_ISDIR(first->mode())) workspace_.Record(*first);
    Entry& entry = present_[path] = {.mode = ModeOf(status)};
    if (is_directory) return;
    const std::optional<Tree::Content> content = workspace_.work.Read(path);
    if (!content) {
      closed_.push_back(path);
      changes_.left_behind.push_back(path + " is left out: it is unreadable, or larger than 1 GiB");
      return;
    }
    entry = {ModeOf(content->status), BlobId(content->bytes)};
    if (first == nullptr || first->id() != entry.id || !workspace_.objects.Has(entry.id)) {
      workspace_.objects.Store(content->bytes);
    }
  }

  void NoteRepository(const std::string& path) {
    const auto is_it = [&](const Repository& known) { return known.first.path() == path; };
    if (std::ranges::any_of(workspace_.repositories, is_it) || left_out_.contains(path)) return;
    if (workspace_.AddNewRepository(path)) return;
    changes_.left_behind.push_back(Beneath(path, ".git") +
                                   " stays in the session: only that repository's files come back");
  }

  // Another clone lacks what was uncommitted or unpushed when the session began. Where it has a
  // file as a commit of both has it, that is where the change starts from.
  void StartFromSharedCommit() {
    Objects& objects = workspace_.objects;
    Entries shared;
    std::vector<std::string> nested;
    for (Repository& repository : workspace_.repositories) {
      if (!repository.first.path().empty()) nested.push_back(repository.first.path());
      if (repository.users == nullptr || repository.first.head().empty()) continue;
      const Id tip = TipOf(repository.users, "HEAD");
      repository.base.set_head(SharedCommit(objects, repository.first.head(), tip));
      StartBranchesFromSharedCommits(repository);
      if (!repository.first.path().empty()) continue;
      if (repository.base.head().empty() && !tip.empty()) {
        throw UserError(workspace_.places.project +
                        " shares no commit with the session; run this in a clone of its project");
      }
      objects.Compare("", objects.TreeOf(repository.base.head()),
                      [&](auto& path, auto&, const Entry& entry) { shared[path] = entry; });
    }
    for (const auto& [path, entry] : changes_.base) shared.try_emplace(path);
    for (const auto& item : shared) {
      const auto& [path, entry] = item;
      const auto holds = [&](const std::string& top) { return IsWithin(top, item.first); };
      if (std::ranges::any_of(nested, holds) || (entry.mode & S_IFMT) == GIT_FILEMODE_COMMIT ||
          EntryAt(changes_.base, path).InGit() == entry || left_out_.contains(path)) {
        continue;
      }
      const std::optional<Tree::Content> users = workspace_.project.Read(path);
      const bool as_shared = users ? BlobId(users->bytes) == entry.id
                                   : entry.mode == 0 && !workspace_.project.Stat(path);
      if (as_shared) changes_.base[path] = entry;
    }
  }

  // Only those that the session worked on: the others are none of this clone's business.
  void StartBranchesFromSharedCommits(Repository& repository) const {
    for (v1::StoredRepository::Ref& branch : *repository.base.mutable_branches()) {
      const auto is_moved = [&](const v1::StoredRepository::Ref& now) {
        return now.name() == branch.name() && now.tip() != branch.tip();
      };
      if (!IsValidRef(BranchRef(branch.name())) ||
          (branch.name() != repository.first.branch() &&
           std::ranges::none_of(repository.now.branches(), is_moved))) {
        continue;
      }
      const Id users = TipOf(repository.users, BranchRef(branch.name()));
      branch.set_tip(SharedCommit(workspace_.objects, branch.tip(), users));
    }
  }

  // An apply in format 1 moved the user's current branch, and no other that they had.
  static void MovePastFormat1(const v1::StoredRepository& moved, v1::StoredRepository& base) {
    base.set_head(moved.head());
    if (moved.branch() != base.branch()) return;
    for (v1::StoredRepository::Ref& branch : *base.mutable_branches()) {
      if (branch.name() == moved.branch()) branch.set_tip(moved.head());
    }
  }

  void MovePast(const v1::StoredApply& apply) {
    for (const v1::StoredApply::Step& step : apply.base_files()) {
      (left_out_.contains(step.path()) ? applied_ignored_ : changes_.base)[step.path()] = {
          step.new_mode(), step.new_id()};
    }
    for (const v1::StoredRepository& moved : apply.base_repositories()) {
      for (Repository& repository : workspace_.repositories) {
        // A new repository that the user has removed again starts afresh.
        if (repository.first.path() != moved.path() || !repository.made_from.empty()) continue;
        if (moved.complete()) {
          repository.base = moved;
        } else {
          MovePastFormat1(moved, repository.base);
        }
      }
    }
  }

  void NameIgnoredChanges() {
    for (const auto& [path, applied] : applied_ignored_) {
      if (!ignored_changes_.contains(path)) continue;
      const std::optional<Tree::Content> content = workspace_.work.Read(path);
      if ((content ? BlobId(content->bytes) : "") == applied.id) ignored_changes_.erase(path);
    }
    if (ignored_changes_.empty()) return;
    std::set<std::string> tops;
    for (std::string path : ignored_changes_) {
      while (left_out_.contains(DirectoryOf(path))) path = DirectoryOf(path);
      tops.insert(std::move(path));
    }
    changes_.left_behind.push_back("changes to files that git ignores are left out (" +
                                   std::to_string(ignored_changes_.size()) + ": " + NameSome(tops) +
                                   "); --ignored includes them");
  }

  void Compare(const std::string& path) {
    Changes::Change change{EntryAt(changes_.base, path), EntryAt(present_, path)};
    if (change.before == change.after || changes_.paths.contains(path)) return;
    if (S_ISDIR(change.before.mode) && S_ISDIR(change.after.mode)) return;
    if (std::ranges::any_of(closed_, [&](auto& top) { return IsWithin(top, path); })) return;
    if (change.after.IsFile() && !workspace_.objects.Has(change.after.id)) {
      const std::optional<Tree::Content> content = workspace_.work.Read(path);
      if (!content) return;
      change.after.id = workspace_.objects.Store(content->bytes);
    }
    if (change.before.IsFile() && !workspace_.objects.Has(change.before.id)) change.before.id = "";
    change.withheld = WhyWithheld(workspace_, guard_, path, change.after);
    changes_.paths.emplace(path, std::move(change));
  }

  Workspace& workspace_;
  const Guard& guard_;
  const bool with_ignored_;
  std::map<std::string, v1::StoredBase::File*> first_;
  Entries present_;
  Entries applied_ignored_;
  std::set<std::string> left_out_;
  std::vector<std::string> closed_;
  std::vector<std::string> work_trees_;
  std::set<std::string> ignored_changes_;
  Changes changes_;
};

}  // namespace

std::string WhyWithheld(Workspace& workspace, const Guard& guard, const std::string& path,
                        const Entry& entry) {
  // The user may keep a file that the session has removed, as on another branch.
  const auto exists = [&](const std::string& other) {
    return workspace.work.Stat(other) || workspace.project.Stat(other);
  };
  return entry.IsFile() && ConfiguresBareRepository(path, exists)
             ? "git would obey it as a repository's own"
             : guard(path, entry);
}

Changes FindChanges(Workspace& workspace, const std::vector<v1::StoredApply>& applied,
                    const Guard& guard, bool with_ignored) {
  return ChangeFinder(workspace, guard, with_ignored).Run(applied);
}

}  // namespace agentjail::sessions
