// Agents stash the user's uncommitted edits to get a clean tree, and often leave them there. That
// is no reason to take the edits out of the user's files. An entry that also holds the session's
// own work is another matter: git would refuse to pop it over them.

#include <algorithm>

#include "base/error.h"
#include "daemon/sessions/merge.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

// Each path that a stash entry changes, with what it was in the commit and what was stashed.
std::map<std::string, std::pair<Entry, Entry>> StashedFiles(RepositoryPlan& git, const Id& entry) {
  std::map<std::string, std::pair<Entry, Entry>> files;
  const std::vector<Id> parents = git.objects.ParentsOf(entry);
  if (parents.size() < 2) return files;
  const auto add = [&](auto& path, const Entry& was, const Entry& is) { files[path] = {was, is}; };
  git.objects.Compare(git.TreeOf(parents[0]), git.TreeOf(entry), add);
  if (parents.size() > 2) git.objects.Compare("", git.TreeOf(parents[2]), add);
  return files;
}

// Makes the changes to its files start from the commit, so that the edits count as the user's side
// of the merge. It does nothing unless that works for all of them.
void KeepEditsOf(RepositoryPlan& git, const Id& entry) {
  Changes& changes = git.plan.changes;
  Entries starts;
  for (const auto& [path, versions] : StashedFiles(git, entry)) {
    const auto& [committed, stashed] = versions;
    const std::string whole = Beneath(git.top, path);
    const Entry users = EntryAt(changes.base, whole);
    if (git.cleaner.IsProtected(path, stashed)) continue;
    if (!git.filters.Matches(path, users, stashed)) return;
    const auto found = changes.paths.find(whole);
    if (found == changes.paths.end() || !found->second.elsewhere.empty()) continue;
    const Changes::Change& change = found->second;
    if (change.before != users || S_ISDIR(change.after.mode)) return;
    const Entry start = git.filters.Matches(path, change.after, committed)
                            ? change.after
                            : git.filters.CheckOut(path, committed);
    if (!MergeEntries(git.objects, start.InGit(), users.InGit(), change.after.InGit())) return;
    starts[path] = start;
  }
  for (const auto& [path, start] : starts) {
    changes.paths.at(Beneath(git.top, path)).before = start;
    git.kept_edits.insert(path);
  }
}

}  // namespace

void KeepStashedEdits(RepositoryPlan& git) {
  const auto& old = git.repository.base.stashes();
  for (const v1::StoredRepository::Stash& entry : git.repository.now.stashes()) {
    if (std::ranges::count(old, entry.id(), &v1::StoredRepository::Stash::id) > 0) continue;
    try {
      KeepEditsOf(git, entry.id());
    } catch (const UserError&) {  // PlanStashes names an entry that cannot be read.
    }
  }
  if (git.kept_edits.empty()) return;
  git.Note("the session stashed your uncommitted changes to " + NameSome(git.kept_edits) +
           "; they stay in your files too");
}

}  // namespace agentjail::sessions
