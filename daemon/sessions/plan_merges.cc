// Joins the session's commits on a ref with the user's.

#include <algorithm>

#include "base/text.h"
#include "daemon/sessions/merge.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

Merge MergeCommitTrees(RepositoryPlan& git, const Id& base, const Id& ours, const Id& theirs) {
  return MergeTrees(git.objects, git.TreeOf(base), git.TreeOf(ours), git.TreeOf(theirs));
}

Id MakeMergeCommit(RepositoryPlan& git, const Id& tree, const Id& ours, const Id& theirs) {
  GitSignature author;
  if (git_signature_default(author.out(), git.users) != 0) {
    const GitCommit last = git.objects.Commit(ours);
    const git_signature* known = git_commit_committer(last);
    CheckGit(git_signature_now(author.out(), known->name, known->email),
             "sign the merge (set user.name and user.email)");
  }
  return MakeCommit(git.objects, author, "Merge session " + git.session + "\n", tree,
                    {ours, theirs});
}

// Work that was uncommitted at the start may be in both sides' commits, where it conflicts
// although the files themselves merge.
std::optional<Entry> AsInWorkingTree(const Plan& plan, const std::string& path,
                                     const Merge::Conflict& conflict) {
  const auto outcome = plan.outcomes.find(path);
  const auto change = plan.changes.paths.find(path);
  if (outcome == plan.outcomes.end() || change == plan.changes.paths.end()) return std::nullopt;
  if (conflict.ours == change->second.before.InGit()) return conflict.theirs;
  const bool both_committed = conflict.ours == outcome->second.first.InGit() &&
                              conflict.theirs == change->second.after.InGit();
  if (!both_committed || HasConflict(plan.report, path)) return std::nullopt;
  return outcome->second.second.InGit();
}

std::optional<Id> MergedTree(RepositoryPlan& git, bool is_current, const Id& base, const Id& ours,
                             const Id& theirs) {
  Merge merge = MergeCommitTrees(git, base, ours, theirs);
  if (!is_current && !merge.conflicts.empty()) return std::nullopt;
  bool clean = true;
  for (const auto& [path, conflict] : merge.conflicts) {
    const std::string whole = Beneath(git.top, path);
    if (const std::optional<Entry> settled = AsInWorkingTree(git.plan, whole, conflict)) {
      merge.merged[path] = *settled;
    } else {
      AddConflict(git.plan.report, whole, "in commits, " + conflict.Reason());
      clean = false;
    }
  }
  return clean ? std::optional(git.objects.Edit("", merge.merged)) : std::nullopt;
}

// A merge would bring back the commits that the user has dropped or rewritten.
std::optional<Id> Replay(RepositoryPlan& git, bool is_current, const Id& base, Id ours,
                         const Id& theirs) {
  Objects& objects = git.objects;
  const std::vector<Id> fresh = CommitsSince(objects, base, theirs);
  std::vector<std::pair<Id, Id>> line;  // Each commit with its first parent, newest first.
  for (Id at = theirs; std::ranges::count(fresh, at) > 0; at = line.back().second) {
    const std::vector<Id> parents = objects.ParentsOf(at);
    line.emplace_back(at, parents.empty() ? "" : parents[0]);
  }
  std::map<Id, Id> replayed;
  for (auto step = line.rbegin(); step != line.rend(); ++step) {
    const auto& [commit, parent] = *step;
    const std::optional<Id> tree = MergedTree(git, is_current, parent, ours, commit);
    if (!tree) return std::nullopt;
    // The user has its change already. One that was empty from the start is meant to be so.
    if (*tree == objects.TreeOf(ours) && objects.TreeOf(commit) != objects.TreeOf(parent)) continue;
    ours = replayed[commit] =
        Recommit(objects, commit, *tree, ours.empty() ? std::vector<Id>() : std::vector{ours});
  }
  git.plan.rewritten.merge(replayed);
  return ours;
}

}  // namespace

std::optional<Id> JoinCommits(RepositoryPlan& git, const std::string& ref, const Id& base,
                              const Id& ours, const Id& theirs) {
  const bool is_current = ref == git.head_ref;
  if (ours == base) return theirs;  // Also if the session amended or rebased.
  if (IsAncestor(git.objects, theirs, ours)) return ours;
  if (!IsAncestor(git.objects, base, ours)) return Replay(git, is_current, base, ours, theirs);
  if (IsAncestor(git.objects, ours, theirs)) return theirs;
  const std::optional<Id> tree = MergedTree(git, is_current, base, ours, theirs);
  return tree ? std::optional(MakeMergeCommit(git, *tree, ours, theirs)) : std::nullopt;
}

// Two notes on one object become one, as with `git notes merge --strategy=union`.
Id JoinNotes(RepositoryPlan& git, const Id& base, const Id& ours, const Id& theirs) {
  if (ours == base || IsAncestor(git.objects, ours, theirs)) return theirs;
  if (IsAncestor(git.objects, theirs, ours)) return ours;
  Merge merge = MergeCommitTrees(git, SharedCommit(git.objects, theirs, ours), ours, theirs);
  for (const auto& [path, conflict] : merge.conflicts) {
    std::vector<std::string> texts;
    for (const Entry& side : {conflict.ours, conflict.theirs}) {
      if (S_ISREG(side.mode)) texts.push_back(git.objects.Read(side.id));
    }
    if (!texts.empty()) merge.merged[path] = {0100644, git.objects.Store(Join(texts, "\n"))};
  }
  return MakeMergeCommit(git, git.objects.Edit("", merge.merged), ours, theirs);
}

Id FollowRewrittenCommits(RepositoryPlan& git, const Id& notes) {
  if (git.plan.rewritten.empty()) return notes;
  Entries copies;
  const Id tree = git.objects.TreeOf(notes);
  git.objects.Compare("", tree, [&](std::string name, const Entry&, const Entry& note) {
    std::erase(name, '/');  // Git spreads many notes over directories.
    const std::map<Id, Id>& rewritten = git.plan.rewritten;
    auto moved = rewritten.find(ParseId(name));
    for (int times = 0; times < 2 && moved != rewritten.end(); ++times) {  // Cleaned, replayed.
      copies[ToHex(moved->second)] = note;
      moved = rewritten.find(moved->second);
    }
  });
  const Id edited = git.objects.Edit(tree, copies);
  return edited == tree ? notes : Recommit(git.objects, notes, edited, {notes});
}

}  // namespace agentjail::sessions
