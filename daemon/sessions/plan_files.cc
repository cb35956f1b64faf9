#include <algorithm>
#include <set>

#include "base/directories.h"
#include "base/text.h"
#include "daemon/sessions/merge.h"
#include "daemon/sessions/plan.h"
#include "daemon/sessions/report.h"

namespace agentjail::sessions {
namespace {

// The user's new files, among which a rename of theirs is looked for.
constexpr size_t kMaxRenameTargets = 1000;
constexpr off_t kMaxRenameTargetBytes = 8 << 20;

// Merges three states of the working tree: the session's base, the user's and the session's.
class FilePlanner {
 public:
  explicit FilePlanner(Plan& plan)
      : plan_(plan), project_(plan.workspace.project), objects_(plan.workspace.objects) {}

  void Run() {
    for (const auto& [path, change] : plan_.changes.paths) {
      if (change.withheld.empty() && change.elsewhere.empty()) Collect(path, change);
    }
    const auto is_gone = [&](const auto& file) { return !ours_.contains(file.first); };
    if (std::ranges::any_of(base_, is_gone)) CollectUsersNewFiles();
    Resolve(MergeTrees(objects_, objects_.Edit("", base_), objects_.Edit("", ours_),
                       objects_.Edit("", theirs_)));
    for (const auto& [path, entry] : results_) {
      if (entry.IsFile() && entry != EntryAt(ours_, path)) RequireRoom(path);
    }
    KeepRenamedFilesWhole();
    AddFileSteps();
    AddDirectorySteps();
  }

 private:
  void Conflict(const std::string& path, const std::string& reason) {
    if (skipped_.insert(path).second) AddConflict(plan_.report, path, reason);
  }

  // Where case does not count, the new name of a file that only changed its case seems taken.
  bool IsOldSpelling(const std::string& path, const struct stat& status) {
    if (S_ISDIR(status.st_mode) || EntryAt(plan_.changes.base, path).mode != 0) return false;
    const std::vector<std::string> names = NamesIn(project_.Directory(DirectoryOf(path)));
    if (std::ranges::count(names, NameOf(path)) > 0) return false;
    return std::ranges::any_of(plan_.changes.paths, [&](const auto& other) {
      return other.second.after.mode == 0 && ToLower(other.first) == ToLower(path);
    });
  }

  void Collect(const std::string& path, const Changes::Change& change) {
    if (!change.before.IsFile() && !change.after.IsFile()) return;
    const std::optional<struct stat> status = project_.Stat(path);
    if (status && !S_ISDIR(status->st_mode) && !IsOldSpelling(path, *status)) {
      const std::optional<Tree::Content> content = project_.Read(path);
      if (!content) return Conflict(path, "yours is unreadable, no file, or larger than 1 GiB");
      ours_[path] = {ModeOf(content->status), objects_.Store(content->bytes)};
    }
    if (change.before.IsFile() && change.before.id.empty() &&
        EntryAt(ours_, path).id != change.after.id && !change.after.IsFile()) {
      ours_.erase(path);
      return Conflict(path, "you changed it, and the session removed it");
    }
    if (change.before.IsFile() && !change.before.id.empty()) base_[path] = change.before;
    if (change.after.IsFile()) theirs_[path] = change.after;
  }

  void CollectUsersNewFiles() {
    size_t found = 0;
    project_.Walk("", [&](const std::string& path, const struct stat& status) {
      const bool is_directory = S_ISDIR(status.st_mode);
      if (NameOf(path) == ".git" || found == kMaxRenameTargets) return false;
      if (!is_directory && (EntryAt(plan_.changes.base, path).mode != 0 || ours_.contains(path) ||
                            skipped_.contains(path) || status.st_size > kMaxRenameTargetBytes)) {
        return false;
      }
      if (plan_.workspace.IsIgnored(path, is_directory)) return false;
      if (!S_ISREG(status.st_mode) || !plan_.guard(path, {ModeOf(status), ""}).empty()) return true;
      if (const std::optional<Tree::Content> content = project_.Read(path)) {
        ours_[path] = {ModeOf(content->status), objects_.Store(content->bytes)};
        ++found;
      }
      return false;
    });
  }

  // Git's merge knows of no permission but the owner's to execute.
  Entry WithPermissions(const std::string& path, Entry merged) const {
    if (!S_ISREG(merged.mode)) return merged;
    const Entry ours = EntryAt(ours_, path);
    const Entry theirs = EntryAt(theirs_, path);
    const bool theirs_count =
        S_ISREG(theirs.mode) && (!S_ISREG(ours.mode) || theirs.mode != EntryAt(base_, path).mode);
    const Entry& source = theirs_count ? theirs : ours;
    if (source.InGit().mode == merged.mode) merged.mode = source.mode;
    return merged;
  }

  void Resolve(const Merge& merge) {
    for (const Entries* side : {&base_, &ours_, &theirs_}) {
      for (const auto& [path, entry] : *side) {
        if (merge.conflicts.contains(path)) continue;
        results_[path] = WithPermissions(path, EntryAt(merge.merged, path));
      }
    }
    for (const auto& [path, conflict] : merge.conflicts) {
      Entry marked;
      if (plan_.review.on_conflict() == v1::SessionReview::MARKERS) {
        marked = MarkConflict(objects_, conflict, plan_.workspace.places.name);
      }
      if (!marked.IsFile()) {
        Conflict(path, conflict.Reason());
        continue;
      }
      results_[path] = WithPermissions(path, marked);
      AddConflict(plan_.report, path, conflict.Reason() + "; it has conflict markers");
    }
  }

  bool IsRemoved(const std::string& path) const {
    const auto found = results_.find(path);
    return found != results_.end() && !found->second.IsFile() && ours_.contains(path) &&
           !skipped_.contains(path);
  }

  // Whether each part of `directory` is a directory in the project, or can be made one.
  bool CanHold(const std::string& directory, const std::string& path) {
    for (std::string at = directory; !at.empty(); at = DirectoryOf(at)) {
      const std::optional<struct stat> status = project_.Stat(at);
      if (!status || S_ISDIR(status->st_mode) || IsRemoved(at)) continue;
      Conflict(path, at + (S_ISLNK(status->st_mode) ? " is a link, which is never followed"
                                                    : " is no directory in the project"));
      return false;
    }
    return true;
  }

  void RequireRoom(const std::string& path) {
    if (!CanHold(DirectoryOf(path), path)) return;
    const std::optional<struct stat> status = project_.Stat(path);
    if (!status || !S_ISDIR(status->st_mode)) return;
    bool emptied = true;
    std::vector<std::string> directories = {path};
    project_.Walk(path, [&](const std::string& inner, const struct stat& found) {
      if (S_ISDIR(found.st_mode)) directories.push_back(inner);
      return emptied = emptied && (S_ISDIR(found.st_mode) || IsRemoved(inner));
    });
    if (!emptied) return Conflict(path, "it is a directory that holds files of yours");
    emptied_.insert(directories.begin(), directories.end());
  }

  // If the new name of a renamed file is skipped, its old one must stay.
  void KeepRenamedFilesWhole() {
    for (const v1::SessionChanges::File& file : plan_.report.files()) {
      if (skipped_.contains(file.path()) && !file.old_path().empty()) {
        skipped_.insert(file.old_path());
      }
    }
  }

  void AddFileSteps() {
    for (const auto& [path, entry] : results_) {
      if (skipped_.contains(path)) continue;
      const Entry ours = EntryAt(ours_, path);
      plan_.outcomes[path] = {ours, entry};
      if (entry == ours) continue;
      SetStep(*plan_.steps.add_files(), path, ours, entry);
      if (entry.IsFile()) Need(DirectoryOf(path));
    }
  }

  void Need(std::string directory) {
    for (; !directory.empty() && !needed_.contains(directory); directory = DirectoryOf(directory)) {
      needed_.insert(directory);
    }
  }

  void AddDirectorySteps() {
    for (const auto& [path, change] : plan_.changes.paths) {
      if (!change.withheld.empty() || skipped_.contains(path)) continue;
      const bool is_here = change.elsewhere.empty();
      if (is_here && S_ISDIR(change.before.mode)) emptied_.insert(path);
      if (is_here && S_ISDIR(change.after.mode)) {
        if (HoldsOnlyWithheld(path) || !CanHold(path, path)) continue;
        Need(path);
      }
      const Entry next = change.next_base.value_or(change.after);
      if (next != EntryAt(plan_.changes.base, path)) {
        SetStep(*plan_.steps.add_base_files(), path, {}, next);
      }
    }
    std::map<std::string, std::pair<Entry, Entry>> steps;
    for (const std::string& path : emptied_) {
      const std::optional<struct stat> status = project_.Stat(path);
      if (status && S_ISDIR(status->st_mode) && !needed_.contains(path)) {
        steps[path].first.mode = ModeOf(*status);
      }
    }
    for (const std::string& path : needed_) {
      if (project_.Directory(path) != -1) continue;
      const std::optional<struct stat> theirs = plan_.workspace.work.Stat(path);
      steps[path].second.mode =
          theirs && S_ISDIR(theirs->st_mode) ? ModeOf(*theirs) | S_IRWXU : S_IFDIR | 0755;
    }
    for (const auto& [path, step] : steps) {
      SetStep(*plan_.steps.add_directories(), path, step.first, step.second);
    }
  }

  bool HoldsOnlyWithheld(const std::string& directory) const {
    const auto first = plan_.changes.paths.lower_bound(directory + "/");
    return !needed_.contains(directory) && first != plan_.changes.paths.end() &&
           IsWithin(directory, first->first);
  }

  Plan& plan_;
  Tree& project_;
  Objects& objects_;
  Entries base_;
  Entries ours_;
  Entries theirs_;
  Entries results_;
  std::set<std::string> skipped_;
  std::set<std::string> needed_;   // Directories.
  std::set<std::string> emptied_;  // Directories that go if nothing is left in them.
};

}  // namespace

void PlanFiles(Plan& plan) { FilePlanner(plan).Run(); }

}  // namespace agentjail::sessions
