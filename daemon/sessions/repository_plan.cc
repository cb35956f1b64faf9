#include "daemon/sessions/repository_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/report.h"

namespace agentjail::sessions {
namespace {

const v1::StoredRepository::Ref* FindBranch(const v1::StoredRepository& state,
                                            const std::string& ref) {
  const auto found = std::ranges::find_if(
      state.branches(), [&](const auto& branch) { return BranchRef(branch.name()) == ref; });
  return found == state.branches().end() ? nullptr : &*found;
}

std::string CheckedOutRef(const Repository& repository) {
  if (repository.made_from.empty()) return HeadRefOf(repository.users);
  return repository.now.branch().empty() ? "HEAD" : BranchRef(repository.now.branch());
}

void FindTips(RepositoryPlan& git) {
  const v1::StoredRepository& base = git.repository.base;
  const v1::StoredRepository& now = git.repository.now;
  const v1::StoredRepository::Ref* was = FindBranch(base, git.head_ref);
  const v1::StoredRepository::Ref* is = FindBranch(now, git.head_ref);
  git.head = git.cleaner.Commit(now.head());
  if (git.IsUsersCheckout(base)) git.base_tip = base.head();
  if (was != nullptr) git.base_tip = was->carried().empty() ? was->tip() : was->carried();
  if (is != nullptr) git.tip = git.cleaner.Commit(is->tip());
  if (git.IsUsersCheckout(now)) git.tip = git.head;
  if (git.base_tip.empty() || !git.objects.Has(git.base_tip)) {
    git.base_tip =
        git.tip.empty() ? git.users_head : SharedCommit(git.objects, git.tip, git.users_head);
  }
  const bool unmoved = was != nullptr && is != nullptr && was->tip() == is->tip();
  if (git.tip.empty() || unmoved) git.tip = git.base_tip;
}

bool HasMovedRefs(const Repository& repository) {
  const auto refs = [&](v1::StoredRepository state) {
    for (auto* list : {state.mutable_branches(), state.mutable_refs()}) {
      for (v1::StoredRepository::Ref& ref : *list) ref.clear_carried();
    }
    v1::StoredRepository some;
    some.mutable_branches()->Swap(state.mutable_branches());
    if (state.branch().empty()) some.set_head(state.head());
    if (repository.base.complete()) {
      some.mutable_refs()->Swap(state.mutable_refs());
      some.mutable_stashes()->Swap(state.mutable_stashes());
      some.mutable_detached()->Swap(state.mutable_detached());
      some.mutable_worktrees()->Swap(state.mutable_worktrees());
    }
    return some.SerializeAsString();
  };
  return refs(repository.now) != refs(repository.base);
}

History FetchedHistory(const Objects& objects, const v1::StoredRepository& state) {
  History history(objects);
  for (const v1::StoredRepository::Ref& ref : state.refs()) {
    if (ref.name().starts_with(kRemotes)) history.Add(ref.tip());
  }
  return history;
}

bool IsPlainClone(const Objects& objects, const v1::StoredRepository& state) {
  History history = FetchedHistory(objects, state);
  const auto is_fetched = [&](const Id& id) { return history.Contains(id); };
  return state.stashes().empty() && is_fetched(state.head()) &&
         std::ranges::all_of(state.detached(), is_fetched) &&
         std::ranges::all_of(state.branches(), is_fetched, &v1::StoredRepository::Ref::tip);
}

// Why nothing of this repository's git directory is carried; empty if it is.
std::string WhyLeftOut(Plan& plan, const Repository& repository) {
  const std::string& top = repository.first.path();
  if (repository.users == nullptr) return "the project has no readable repository there";
  if (!repository.made_from.empty() && IsPlainClone(plan.workspace.objects, repository.now)) {
    return "it is a clone with no commit of its own, so only its files come back";
  }
  if (top.empty()) return "";
  if (!plan.review.ignored() && plan.workspace.IsIgnored(top, true)) {
    return "git ignores its directory; --ignored includes it";
  }
  return plan.guard(top, {S_IFDIR, ""});
}

void PlanLfs(RepositoryPlan& git) {
  LfsStores::News news = git.lfs.FindNew();
  git.lfs_objects = std::move(news.whole);
  git.plan.report.set_lfs_objects(git.plan.report.lfs_objects() + git.lfs_objects.size());
  for (const std::string& object : news.damaged) {
    git.LeaveBehind("the LFS object " + object + " stays in the session: it lacks that hash");
  }
}

// Compared with the base, the index counts by what is staged in it.
bool MovesBase(const RepositoryPlan& git) {
  v1::StoredRepository base = git.repository.base;
  if (git.staged_changed) return true;
  *base.mutable_staged() = git.next.staged();
  base.clear_index();
  return base.SerializeAsString() != git.next.SerializeAsString();
}

void AddSteps(RepositoryPlan& git) {
  v1::StoredApply::Repository& steps = git.steps;
  steps.set_path(git.top);
  SetStep(*steps.mutable_checkout(), git.head_ref, {0, git.users_head},
          {0, git.Planned(git.head_ref)});
  for (const auto& [name, change] : git.refs) {
    const auto old = git.users_refs.find(name);
    const Id before = name == git.head_ref          ? git.users_head
                      : old == git.users_refs.end() ? ""
                                                    : old->second;
    SetStep(*steps.add_refs(), name, {0, before}, {0, change.tip});
    AddRef(git.plan.report, git.top, name, before, change.tip, change.detail);
  }
  for (const v1::StoredRepository::Stash& stash : steps.added_stashes()) {
    AddRef(git.plan.report, git.top, kStash, "", stash.id(), stash.message());
  }
  for (const auto& [path, change] : git.index) {
    if (change.first != change.second) {
      SetStep(*steps.add_index(), path, change.first, change.second);
    }
  }
  const bool has_steps =
      !steps.refs().empty() || !steps.index().empty() || !steps.added_stashes().empty();
  steps.set_made_from(git.repository.made_from);
  if (has_steps && !steps.made_from().empty()) {
    git.Note("this repository is new; it comes without the session's settings, remotes and hooks");
  }
  if (has_steps) *git.plan.steps.add_repositories() = steps;
  if (has_steps || MovesBase(git)) *git.plan.steps.add_base_repositories() = git.next;
}

}  // namespace

RepositoryPlan::RepositoryPlan(Plan& whole, const Repository& one)
    : plan(whole),
      objects(whole.workspace.objects),
      repository(one),
      users(one.users),
      top(one.first.path()),
      session(whole.workspace.places.name),
      lfs(whole.workspace, one),
      filters(objects, users, lfs),
      cleaner(whole, one),
      users_refs(RefsOf(users)),
      head_ref(CheckedOutRef(one)),
      users_head(TipOf(users, "HEAD")),
      users_history(objects),
      fetched(FetchedHistory(objects, one.now)),
      next(one.now) {
  for (const auto& [name, id] : users_refs) users_history.Add(id);
  users_history.Add(users_head);
  users_history.Add(one.first.head());
  for (const auto& branch : one.first.branches()) users_history.Add(branch.tip());
  FindTips(*this);
  if (one.is_new) cleaner.RequireWhole(head);
  users_history.Add(base_tip);
  next.set_head(head);
  next.clear_index();
  *next.mutable_worktrees() = one.base.worktrees();
  *next.mutable_made_stashes() = one.base.made_stashes();
}

void RepositoryPlan::Note(const std::string& notice) const {
  plan.report.add_notices(top.empty() ? notice : top + ": " + notice);
}

void RepositoryPlan::LeaveBehind(const std::string& notice) const {
  AddLeftBehind(plan.report, top.empty() ? notice : top + ": " + notice);
}

bool RepositoryPlan::Try(const std::string& what, const std::function<void()>& carry) const {
  try {
    carry();
    return true;
  } catch (const UserError& error) {
    LeaveBehind(what + " stays in the session: " + error.what());
    return false;
  }
}

Id RepositoryPlan::Planned(const std::string& ref) const {
  if (const auto change = refs.find(ref); change != refs.end()) return change->second.tip;
  if (ref == head_ref) return users_head;
  const auto present = users_refs.find(ref);
  return present == users_refs.end() ? "" : present->second;
}

void RepositoryPlan::SetRef(const std::string& ref, const Id& id, const std::string& detail) {
  if (Planned(ref) != id) refs[ref] = {id, detail};
}

void RepositoryPlan::ListCommits(const std::string& ref, const Id& from) {
  const auto is_old = [&](const Id& id) {
    return new_commits.contains(id) || !objects.Has(id) || users_history.Contains(id) ||
           (repository.is_new && fetched.Contains(id));
  };
  for (const Id& id : CommitsUpTo(objects, from, is_old)) {
    const GitCommit loaded = objects.Commit(id);
    const char* summary = git_commit_summary(loaded);
    v1::SessionChanges::Commit& commit = *plan.report.add_commits();
    commit.set_repository(top);
    commit.set_ref(ref);
    commit.set_id(ToHex(id));
    commit.set_subject(std::string(summary != nullptr ? summary : "").substr(0, 200));
    new_commits.insert(id);
  }
}

// A submodule's detached HEAD goes wherever the session's went, as its superproject will name that.
bool RepositoryPlan::IsUsersCheckout(const v1::StoredRepository& state) const {
  if (head_ref != "HEAD") return BranchRef(state.branch()) == head_ref;
  return repository.first.branch().empty() && !IsBusy(state) &&
         (state.branch().empty() || !top.empty());
}

bool RepositoryPlan::IsBusy(const v1::StoredRepository& state) const {
  return !state.operation().empty() && state.operation() != repository.first.operation() &&
         !repository.is_new;
}

Id RepositoryPlan::TreeOf(const Id& commit) const {
  return !commit.empty() && objects.Has(commit) ? objects.TreeOf(commit) : "";
}

RepositoryPlans::RepositoryPlans(Plan& plan) {
  std::vector<const Repository*> sorted;
  for (const Repository& repository : plan.workspace.repositories) sorted.push_back(&repository);
  std::ranges::sort(sorted, std::greater(), [](const auto* each) { return each->first.path(); });
  for (const Repository* repository : sorted) {
    const auto leave = [&](const std::string& why) {
      AddLeftBehind(plan.report, "the commits, tags and stashes in " +
                                     repository->first.git_directory() +
                                     " stay in the session: " + why);
    };
    if (const std::string why = WhyLeftOut(plan, *repository); !why.empty()) {
      // The refs of a SHA-256 or reftable repository cannot be read, so a change would not show.
      const bool is_opaque = repository->users == nullptr && repository->now.branches().empty() &&
                             !repository->first.branch().empty();
      if (is_opaque || HasMovedRefs(*repository)) {
        leave(is_opaque ? "this form of repository cannot be read" : why);
      }
      continue;
    }
    try {
      all_.emplace_back(plan, *repository);
    } catch (const UserError& error) {
      if (!repository->is_new) throw;
      leave(error.what());  // Such as a shallow clone, which must not hold up the project's work.
      continue;
    }
    if (!repository->now.head().empty() || !repository->now.branch().empty()) {
      PlanCheckout(all_.back());
      KeepStashedEdits(all_.back());
    }
  }
}

void RepositoryPlans::Complete() {
  for (RepositoryPlan& git : all_) {
    PlanRefs(git);
    PlanStaged(git);
    PlanStashes(git);
    PlanBackup(git);
    PlanLfs(git);
    for (const std::string& path : git.cleaner.stripped()) {
      git.LeaveBehind(
          path +
          " is withheld: it is taken out of the commits, stashes and index that come back, "
          "and those commits get new IDs");
    }
    AddSteps(git);
  }
}

void RepositoryPlans::ExportObjects() {
  for (RepositoryPlan& git : all_) {
    GitOdb target;
    CheckGit(git_repository_odb(target.out(), git.users), "open the project's git objects");
    for (const std::string& object : git.lfs_objects) git.lfs.CopyToProject(object);
    // The next apply starts from the session's own tips, which a replay leaves out of the branch.
    for (const Id& id : {git.next.head(), git.tip}) Export(git.objects, id, target);
    for (const auto& [name, change] : git.refs) Export(git.objects, change.tip, target);
    for (const auto& stash : git.steps.added_stashes()) Export(git.objects, stash.id(), target);
    for (const v1::StoredApply::Step& entry : git.steps.index()) {
      if (entry.new_mode() == 0 || entry.new_mode() == GIT_FILEMODE_COMMIT) continue;
      git.objects.CopyTo(target, entry.new_id(), GIT_OBJECT_BLOB);
    }
  }
}

}  // namespace agentjail::sessions
