#include "daemon/sessions/git_steps.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/sessions/git_files.h"
#include "daemon/sessions/report.h"

namespace agentjail::sessions {
namespace {

constexpr char kDraftRepository[] = ".agentjail-apply.git";

bool HasRepository(const std::string& project, const RepositorySteps& steps) {
  return Tree(project).Stat(Beneath(steps.path(), ".git")).has_value();
}

// An apply has yet to make it, or an undo has removed it.
bool IsAbsentByPlan(const std::string& project, const RepositorySteps& steps) {
  return !steps.made_from().empty() && !HasRepository(project, steps);
}

GitRepository OpenForSteps(const std::string& project, const RepositorySteps& steps) {
  const std::string work_tree = Beneath(project, steps.path());
  const bool reachable = Tree(project).Directory(steps.path()) != -1;
  GitRepository repository = reachable ? OpenUsersRepository(work_tree) : GitRepository();
  if (repository == nullptr) throw UserError("the git repository in " + work_tree + " is gone");
  return repository;
}

std::string Shown(const RepositorySteps& steps, const std::string& ref) {
  return steps.path().empty() ? ref : steps.path() + ": " + ref;
}

const v1::StoredApply::Step& CheckoutOf(const RepositorySteps& steps) {
  return steps.has_checkout() || steps.refs().empty() ? steps.checkout() : steps.refs(0);
}

// Of the session's own it gets objects alone. It has its name only once it is whole.
void MakeRepository(const std::string& project, const RepositorySteps& steps) {
  namespace fs = std::filesystem;
  const std::string draft = Beneath(project, Beneath(steps.path(), kDraftRepository));
  RemoveTree(draft);
  for (const char* name : {"hooks", "refs/heads", "refs/tags"}) {
    MakeDirectories(JoinPath(draft, name));
  }
  for (const char* name : {"objects", "lfs"}) {
    const std::string from = JoinPath(steps.made_from(), name);
    if (fs::exists(from)) fs::copy(from, JoinPath(draft, name), fs::copy_options::recursive);
  }
  const std::string& ref = steps.checkout().path();
  WriteFileAtomically(draft + "/HEAD", "ref: " + (ref == "HEAD" ? BranchRef("main") : ref) + "\n");
  WriteFileAtomically(draft + "/config", "[core]\n\trepositoryformatversion = 0\n\tbare = false\n");
  fs::rename(draft, Beneath(project, Beneath(steps.path(), ".git")));
}

// Whether a repository that an apply made holds nothing but what that put there.
bool IsAsMade(git_repository* repository, const RepositorySteps& undo) {
  std::set<Id> ours = {""};
  for (const v1::StoredApply::Step& step : undo.refs()) ours.insert(step.old_id());
  for (const v1::StoredApply::Step& step : undo.index()) ours.insert(step.old_id());
  for (const v1::StoredRepository::Stash& stash : undo.dropped_stashes()) ours.insert(stash.id());
  std::vector<Id> held = LogOf(repository, kStash);
  held.push_back(TipOf(repository, "HEAD"));
  for (const auto& [name, id] : RefsOf(repository)) held.push_back(id);
  GitIndex index;
  CheckGit(git_repository_index(index.out(), repository), "read the project's git index");
  for (size_t i = 0; i < git_index_entrycount(index); ++i) {
    held.push_back(FromOid(&git_index_get_byindex(index, i)->id));
  }
  return std::ranges::all_of(held, [&](const Id& id) { return ours.contains(id); });
}

bool RemoveRepository(const std::string& project, const RepositorySteps& steps,
                      v1::SessionChanges& report) {
  if (Tree(project).Directory(steps.path()) == -1) return true;
  const std::string draft = Beneath(project, Beneath(steps.path(), kDraftRepository));
  RemoveTree(draft);
  if (!HasRepository(project, steps)) return true;
  if (!IsAsMade(OpenForSteps(project, steps), steps)) {
    AddConflict(report, Beneath(steps.path(), ".git"), kChangedSince);
    return false;
  }
  std::filesystem::rename(Beneath(project, Beneath(steps.path(), ".git")), draft);
  RemoveTree(draft);
  return true;
}

void TakeIndexSteps(git_repository* repository, const RepositorySteps& steps) {
  if (steps.index().empty()) return;
  GitIndex index;
  CheckGit(git_repository_index(index.out(), repository), "read the project's git index");
  for (const bool removing : {true, false}) {
    for (const v1::StoredApply::Step& step : steps.index()) {
      if (StagedAt(index, step.path()) != Entry{step.old_mode(), step.old_id()} ||
          removing != (step.new_mode() == 0)) {
        continue;
      }
      // With no file times in the entry, git compares the content the next time it looks.
      git_index_entry entry{};
      entry.mode = step.new_mode();
      entry.id = ToOid(step.new_id());
      entry.path = step.path().c_str();
      if (const git_index_entry* item = git_index_get_bypath(index, entry.path, 0)) {
        entry.flags_extended = item->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE;
      }
      CheckGit(removing ? git_index_remove(index, entry.path, 0) : git_index_add(index, &entry),
               "stage " + step.path());
    }
  }
  CheckGit(git_index_write(index), "write the project's git index");
}

void TakeRefStep(git_repository* repository, const v1::StoredApply::Step& step) {
  const char* name = step.path().c_str();
  if (step.new_id().empty()) {
    CheckGit(git_reference_remove(repository, name), "remove " + step.path());
    return;
  }
  const git_oid from = ToOid(step.old_id());
  const git_oid to = ToOid(step.new_id());
  const bool exists = !step.old_id().empty();
  GitReference moved;
  CheckGit(git_reference_create_matching(moved.out(), repository, name, &to,
                                         exists || step.path() == "HEAD" ? 1 : 0,
                                         exists ? &from : nullptr, "agentjail: session apply"),
           "move " + step.path());
}

// The stash is the log of a ref, which must name the log's newest entry.
void TakeStashSteps(git_repository* repository, const RepositorySteps& steps) {
  if (steps.added_stashes().empty() && steps.dropped_stashes().empty()) return;
  const auto check = [](int result) { CheckGit(result, "change the project's stash"); };
  GitHandle<git_transaction, git_transaction_free> change;
  check(git_transaction_new(change.out(), repository));
  check(git_transaction_lock_ref(change, kStash));
  const Id tip = TipOf(repository, kStash);
  GitReflog log;
  check(git_reflog_read(log.out(), repository, kStash));
  const auto id_at = [&](size_t place) {
    return FromOid(git_reflog_entry_id_new(git_reflog_entry_byindex(log, place)));
  };
  const auto find = [&](const Id& id) -> std::optional<size_t> {
    for (size_t place = 0; place < git_reflog_entrycount(log); ++place) {
      if (id_at(place) == id) return place;
    }
    return std::nullopt;
  };
  const auto add = [&](const Id& id, const std::string& message) {
    const git_oid oid = ToOid(id);
    if (id.empty() || find(id)) return;
    check(git_reflog_append(log, &oid, SignatureFor(repository), message.c_str()));
  };
  add(tip, "");
  for (const auto& stash : steps.added_stashes()) add(stash.id(), stash.message());
  for (const auto& stash : steps.dropped_stashes()) {
    if (const auto place = find(stash.id())) check(git_reflog_drop(log, *place, 1));
  }
  check(git_transaction_set_reflog(change, kStash, log));
  if (git_reflog_entrycount(log) > 0) {
    const git_oid newest = ToOid(id_at(0));
    check(git_transaction_set_target(change, kStash, &newest, nullptr, nullptr));
  } else if (!tip.empty()) {
    check(git_transaction_remove(change, kStash));
  }
  check(git_transaction_commit(change));
}

// Reports the steps that cannot be taken, and returns those that are still to be.
std::vector<const v1::StoredApply::Step*> DueRefs(git_repository* repository,
                                                  const RepositorySteps& steps,
                                                  v1::SessionChanges& report, bool& clean) {
  const std::set<std::string> in_use = BranchesInUse(repository);
  const std::string head_ref = HeadRefOf(repository);
  std::vector<const v1::StoredApply::Step*> due;
  for (const v1::StoredApply::Step& step : steps.refs()) {
    const Id tip = TipOf(repository, step.path());
    if (tip == step.new_id()) continue;
    const bool is_checkout = step.path() == CheckoutOf(steps).path();
    const bool is_in_use =
        in_use.contains(step.path()) && !(is_checkout && step.path() == head_ref);
    const bool is_attached = step.path() == "HEAD" && head_ref != "HEAD" && !tip.empty();
    if (tip == step.old_id() && !is_in_use && !is_attached) {
      due.push_back(&step);
      continue;
    }
    AddConflict(report, Shown(steps, step.path()),
                tip == step.old_id() ? "you have checked out a branch since" : kChangedSince);
    clean = false;
  }
  // What goes comes first, since a name may have been a directory of names.
  std::stable_partition(due.begin(), due.end(),
                        [](const auto* step) { return step->new_id().empty(); });
  return due;
}

// If the user has switched branches since, or committed, the index is not ours to change.
bool IndexFollows(git_repository* repository, const RepositorySteps& steps,
                  v1::SessionChanges& report) {
  if (steps.index().empty()) return true;
  const v1::StoredApply::Step& step = CheckoutOf(steps);
  const Id tip = TipOf(repository, "HEAD");
  const bool is_blank = tip.empty() && !steps.made_from().empty();
  if ((is_blank || step.path() == HeadRefOf(repository)) &&
      (tip == step.old_id() || tip == step.new_id())) {
    return true;
  }
  AddConflict(report, Beneath(steps.path(), "HEAD"), "you have committed or switched since");
  return false;
}

}  // namespace

std::vector<std::string> LocksFor(const std::string& project, const RepositorySteps& steps) {
  if (IsAbsentByPlan(project, steps)) return {};
  const GitRepository repository = OpenForSteps(project, steps);
  const std::string own = git_repository_path(repository);
  const std::string common = git_repository_commondir(repository);
  std::vector<std::string> locks = {own + "index.lock", own + "HEAD.lock",
                                    common + "packed-refs.lock", common + "refs/stash.lock",
                                    common + "logs/refs/stash.lock"};
  for (const v1::StoredApply::Step& ref : steps.refs())
    locks.push_back(common + ref.path() + ".lock");
  return locks;
}

void CheckGitSteps(const std::string& project, const RepositorySteps& steps,
                   v1::SessionChanges& report) {
  if (IsAbsentByPlan(project, steps)) return;
  const GitRepository repository = OpenForSteps(project, steps);
  if (steps.removed()) {
    if (!IsAsMade(repository, steps)) {
      AddConflict(report, Beneath(steps.path(), ".git"), kChangedSince);
    }
    return;
  }
  bool clean = true;
  DueRefs(repository, steps, report, clean);
  IndexFollows(repository, steps, report);
}

bool TakeGitSteps(const std::string& project, const RepositorySteps& steps,
                  v1::SessionChanges& report) {
  if (steps.removed()) return RemoveRepository(project, steps, report);
  if (IsAbsentByPlan(project, steps)) {
    if (Tree(project).Directory(steps.path()) == -1) {
      AddConflict(report, Beneath(steps.path(), ".git"), "its directory is gone, or is a link");
      return false;
    }
    MakeRepository(project, steps);
  }
  const GitRepository repository = OpenForSteps(project, steps);
  TakeStashSteps(repository, steps);
  bool clean = IndexFollows(repository, steps, report);
  if (clean) TakeIndexSteps(repository, steps);
  for (const auto* step : DueRefs(repository, steps, report, clean)) TakeRefStep(repository, *step);
  return clean;
}

}  // namespace agentjail::sessions
