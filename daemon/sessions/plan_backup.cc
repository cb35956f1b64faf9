// A session can discard, stash or overwrite what the user had not committed, and an undo can bring
// that back only until the session is deleted. So those versions are committed under a ref of their
// own.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

class BackupPlanner {
 public:
  explicit BackupPlanner(RepositoryPlan& git)
      : git_(git), objects_(git.objects), users_tree_(git.TreeOf(git.users_head)) {}

  void Run() {
    Workspace& workspace = git_.plan.workspace;
    Entries files;
    for (const v1::StoredApply::Step& step : git_.plan.steps.files()) {
      if (step.old_mode() == 0 || workspace.OwnerOf(step.path()) != &git_.repository ||
          workspace.IsIgnored(step.path(), false)) {
        continue;
      }
      const std::string path = Within(git_.top, step.path());
      const Entry file{step.old_mode(), step.old_id()};
      if (DropsEdit(path, file, {step.new_mode(), step.new_id()})) files[path] = file;
    }
    Entries staged;
    for (const auto& [path, change] : git_.index) {
      if (DropsEdit(path, change.first, change.second)) staged[path] = change.first;
    }
    if (files.empty() && staged.empty()) return;
    for (const v1::StoredBase::File& file : workspace.base.files()) {
      first_[file.path()] = {file.mode(), file.id()};
    }
    const v1::StoredRepository& first = git_.repository.first;
    try {
      first_staged_ = ReadStaged(git_, first.index(), first.head());
    } catch (const UserError&) {  // Then no step changes the index.
    }
    ReadWhatIsKept();
    std::erase_if(files, [&](const auto& file) { return IsKept(file.first, file.second); });
    std::erase_if(staged, [&](const auto& file) {
      return IsKept(file.first, file.second) || IsInFile(file.first, file.second);
    });
    Save(staged, files);
  }

 private:
  std::string TextOf(const Entry& entry) const {
    const bool is_blob = entry.IsFile() && entry.mode != GIT_FILEMODE_COMMIT;
    return is_blob && objects_.Has(entry.id) ? objects_.Read(entry.id) : "";
  }

  // Whether `result` lacks something by which the user's `entry` differs from their commit.
  bool DropsEdit(const std::string& path, const Entry& entry, const Entry& result) const {
    const Entry committed = objects_.Find(users_tree_, path);
    if (!entry.IsFile() || entry.mode == GIT_FILEMODE_COMMIT || entry.id == result.id ||
        git_.filters.Matches(path, entry, committed)) {
      return false;
    }
    if (!result.IsFile() || git_.filters.Matches(path, result, committed)) return true;
    const std::string texts[] = {TextOf(entry), TextOf(committed), TextOf(result)};
    std::set<std::string_view> known;
    for (const std::string* text : {&texts[1], &texts[2]}) {
      for (const std::string_view line : Split(*text, '\n')) known.insert(line);
    }
    return !std::ranges::all_of(Split(texts[0], '\n'),
                                [&](std::string_view line) { return known.contains(line); });
  }

  void ReadWhatIsKept() {
    for (const Id& id : git_.new_commits) {
      const std::vector<Id> parents = objects_.ParentsOf(id);
      objects_.Compare(parents.empty() ? "" : git_.TreeOf(parents[0]), objects_.TreeOf(id),
                       [&](auto& path, auto&, const Entry& entry) { kept_.emplace(path, entry); });
    }
  }

  bool IsKept(const std::string& path, const Entry& entry) const {
    for (auto [kept, end] = kept_.equal_range(path); kept != end; ++kept) {
      if (git_.filters.Matches(path, entry, kept->second)) return true;
    }
    // What an earlier apply wrote over a committed file is the session's own work.
    const std::string whole = Beneath(git_.top, path);
    const Entry first = EntryAt(first_, whole);
    return !first_staged_.contains(path) && entry.id != first.id &&
           entry.id == EntryAt(git_.plan.changes.base, whole).id &&
           git_.filters.Matches(path, first, objects_.Find(git_.repository.first_tree, path));
  }

  // Whether the user's file will hold what was staged.
  bool IsInFile(const std::string& path, const Entry& staged) {
    const std::string whole = Beneath(git_.top, path);
    Entry file;
    if (const auto outcome = git_.plan.outcomes.find(whole); outcome != git_.plan.outcomes.end()) {
      file = outcome->second.second;
    } else if (const std::optional<Tree::Content> content =
                   git_.plan.workspace.project.Read(whole)) {
      file = {ModeOf(content->status), objects_.Store(content->bytes)};
    }
    return git_.filters.Matches(path, file, staged) || !DropsEdit(path, staged, file);
  }

  void Save(const Entries& staged, const Entries& files) {
    const std::string ref = "refs/agentjail/" + git_.session + "-replaced";
    const GitSignature author = SignatureFor(git_.users);
    std::set<std::string> paths;
    Id tip = git_.Planned(ref);
    for (const Entries* versions : {&staged, &files}) {
      if (versions->empty()) continue;
      const std::string message = std::string(versions == &staged ? "Staged" : "Uncommitted") +
                                  " files that the session " + git_.session + " replaced\n";
      tip = MakeCommit(objects_, author, message, objects_.Edit(git_.TreeOf(tip), *versions),
                       tip.empty() ? std::vector<Id>() : std::vector{tip});
      for (const auto& [path, entry] : *versions) paths.insert(path);
    }
    if (paths.empty()) return;
    git_.SetRef(ref, tip, "keeps your uncommitted version of " + NameSome(paths));
  }

  RepositoryPlan& git_;
  Objects& objects_;
  const Id users_tree_;
  std::multimap<std::string, Entry>
      kept_;  // In the commits that come back. A stash entry is too easily dropped.
  Entries first_;
  Entries first_staged_;
};

}  // namespace

void PlanBackup(RepositoryPlan& git) {
  if (git.repository.made_from.empty()) BackupPlanner(git).Run();
}

}  // namespace agentjail::sessions
