#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "daemon/sessions/cleaner.h"
#include "daemon/sessions/filters.h"
#include "daemon/sessions/history.h"

namespace agentjail::sessions {

// What an apply does in one repository. Paths are relative to it, refs are named in full, and the
// session's commits are the cleaned ones.
struct RepositoryPlan {
  RepositoryPlan(Plan& whole, const Repository& one);
  RepositoryPlan(const RepositoryPlan&) = delete;

  void Note(const std::string& notice) const;
  void LeaveBehind(const std::string& notice) const;

  // Leaves `what` behind if `carry` throws UserError, so that one bad ref holds up nothing else.
  bool Try(const std::string& what, const std::function<void()>& carry) const;

  // Where the user's ref will lead after the steps so far.
  Id Planned(const std::string& ref) const;
  void SetRef(const std::string& ref, const Id& tip, const std::string& detail = "");

  // Reports the commits of `tip` that the user lacks, unless that was done for another ref.
  void ListCommits(const std::string& ref, const Id& tip);

  // Whether the session, in that state, has checked out what the user has.
  bool IsUsersCheckout(const v1::StoredRepository& state) const;

  // Whether a merge or the like is under way in it that did not come with the copy.
  bool IsBusy(const v1::StoredRepository& state) const;

  // The empty tree if the commit is gone.
  Id TreeOf(const Id& commit) const;

  Plan& plan;
  Objects& objects;
  const Repository& repository;
  git_repository* const users;
  const std::string& top;
  const std::string& session;
  LfsStores lfs;
  Filters filters;
  Cleaner cleaner;

  const std::map<std::string, Id> users_refs;
  const std::string head_ref;  // The user's current branch, or "HEAD".
  const Id users_head;
  History users_history;  // With all that the session started from.
  History fetched;        // What the session's remote-tracking branches lead to.
  Id head;                // The session's.
  Id base_tip;            // What the session had for `head_ref` at the latest apply.
  Id tip;                 // What it has now.

  // Uncommitted work that has no place in the user's checkout, and goes to a stash entry.
  std::set<std::string> displaced;  // Paths at which the two checkouts differ.
  Entries displaced_files;
  Entries displaced_staged;

  std::set<std::string> kept_edits;  // The user's, which stay although the session stashed them.

  struct RefChange {
    Id tip;
    std::string detail;
  };
  std::map<std::string, RefChange> refs;
  std::map<std::string, std::pair<Entry, Entry>> index;  // The user's entry, and the result.
  std::set<Id> new_commits;
  std::vector<std::string> lfs_objects;
  bool head_arrives = true;  // False if a conflict keeps `tip` off the user's branch.
  bool staged_changed = false;
  v1::StoredApply::Repository steps;
  v1::StoredRepository next;  // What the next apply starts from.
};

// The parts of the plan, in their order. PlanFiles comes after the first two.
void PlanCheckout(RepositoryPlan& git);
void KeepStashedEdits(RepositoryPlan& git);
void PlanRefs(RepositoryPlan& git);
void PlanStaged(RepositoryPlan& git);
void PlanStashes(RepositoryPlan& git);
void PlanBackup(RepositoryPlan& git);

// Joins what the session made of `base` with what the user did: by a fast-forward, a merge or a
// replay. Nothing if they conflict, which is reported for the user's current branch only.
std::optional<Id> JoinCommits(RepositoryPlan& git, const std::string& ref, const Id& base,
                              const Id& ours, const Id& theirs);
Id JoinNotes(RepositoryPlan& git, const Id& base, const Id& ours, const Id& theirs);

// The same notes, also on the new IDs of their commits.
Id FollowRewrittenCommits(RepositoryPlan& git, const Id& notes);

// Makes the index follow HEAD to `head`, keeping what the user has staged. False after a conflict.
bool FollowHead(RepositoryPlan& git, const Id& head);

// How the index file `bytes` differs from the tree of `commit`.
Entries ReadStaged(RepositoryPlan& git, const std::string& bytes, const Id& commit);

// The plans of all of a session's repositories.
class RepositoryPlans {
 public:
  // Also turns the plan's changes into those of the user's checkouts.
  explicit RepositoryPlans(Plan& plan);

  // After PlanFiles.
  void Complete();

  // Gives the project's repositories the objects that the steps need. Nothing refers to them yet.
  void ExportObjects();

 private:
  std::list<RepositoryPlan> all_;  // Inner ones first, since outer ones name their commits.
};

}  // namespace agentjail::sessions
