#include "daemon/sessions/history.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/error.h"

namespace agentjail::sessions {
namespace {

constexpr size_t kMaxWalkedCommits = 20'000;
constexpr size_t kMaxNestedTags = 32;
constexpr git_time_t kClockSkewSeconds = 24 * 3600;

// Goes from `tip` to ever farther ancestors, and returns the first that is `wanted`.
Id FindAncestor(const Objects& objects, const Id& tip,
                const std::function<bool(const Id&)>& wanted) {
  std::set<Id> seen;
  for (std::deque<Id> waiting = {tip}; !tip.empty() && !waiting.empty(); waiting.pop_front()) {
    if (wanted(waiting.front())) return waiting.front();
    for (const Id& parent : objects.ParentsOf(waiting.front())) {
      if (seen.size() < kMaxWalkedCommits && seen.insert(parent).second) waiting.push_back(parent);
    }
  }
  return "";
}

std::set<Id> AncestorsOf(const Objects& objects, const Id& tip) {
  std::set<Id> ancestors;
  FindAncestor(objects, tip, [&](const Id& id) { return !ancestors.insert(id).second; });
  return ancestors;
}

Id WriteCommit(Objects& objects, const git_signature* author, const git_signature* committer,
               const char* encoding, const char* message, const Id& tree,
               const std::vector<Id>& parents) {
  std::vector<GitCommit> loaded;
  std::vector<const git_commit*> pointers;
  pointers.reserve(parents.size());
  for (const Id& parent : parents) pointers.push_back(loaded.emplace_back(objects.Commit(parent)));
  git_oid oid;
  CheckGit(git_commit_create(&oid, objects.repository(), nullptr, author, committer, encoding,
                             message, objects.LoadTree(tree), pointers.size(), pointers.data()),
           "make a commit");
  return FromOid(&oid);
}

void ExportTree(const Objects& objects, const Id& tree, git_odb* target) {
  if (Holds(target, tree)) return;
  for (const auto& [name, entry] : objects.List(tree)) {
    if (S_ISDIR(entry.mode)) {
      ExportTree(objects, entry.id, target);
    } else if (entry.mode != GIT_FILEMODE_COMMIT) {
      objects.CopyTo(target, entry.id, GIT_OBJECT_BLOB);
    }
  }
  objects.CopyTo(target, tree, GIT_OBJECT_TREE);
}

}  // namespace

bool Holds(git_odb* database, const Id& id) {
  const git_oid oid = ToOid(id);
  return git_odb_exists_ext(database, &oid, GIT_ODB_LOOKUP_NO_REFRESH) == 1;
}

bool IsAncestor(const Objects& objects, const Id& ancestor, const Id& tip) {
  return ancestor.empty() ||
         !FindAncestor(objects, tip, [&](const Id& id) { return id == ancestor; }).empty();
}

Id SharedCommit(const Objects& objects, const Id& tip, const Id& other) {
  if (IsAncestor(objects, tip, other)) return tip;
  const std::set<Id> others = AncestorsOf(objects, other);
  return FindAncestor(objects, tip, [&](const Id& id) { return others.contains(id); });
}

std::vector<Id> CommitsUpTo(const Objects& objects, const Id& tip,
                            const std::function<bool(const Id&)>& old) {
  std::vector<Id> commits;
  std::set<Id> seen;
  std::vector<std::pair<Id, bool>> waiting = {{tip, false}};
  while (!tip.empty() && !waiting.empty()) {
    const auto [id, parents_done] = waiting.back();
    waiting.pop_back();
    if (parents_done) commits.push_back(id);
    if (parents_done || !seen.insert(id).second || old(id)) continue;
    if (seen.size() > kMaxWalkedCommits) {
      throw UserError("the session has more new commits than the limit of " +
                      std::to_string(kMaxWalkedCommits) + "; fetch into the project first");
    }
    waiting.emplace_back(id, true);
    for (const Id& parent : objects.ParentsOf(id)) waiting.emplace_back(parent, false);
  }
  return commits;
}

std::vector<Id> CommitsSince(const Objects& objects, const Id& base, const Id& tip) {
  // Most often they form a line that leads straight to the base.
  std::vector<Id> line;
  for (Id at = tip; line.size() < 100;) {
    if (at == base) return {line.rbegin(), line.rend()};
    const std::vector<Id> parents = objects.ParentsOf(at);
    if (parents.size() != 1) break;
    line.push_back(std::exchange(at, parents[0]));
  }
  const std::set<Id> old = AncestorsOf(objects, base);
  return CommitsUpTo(objects, tip, [&](const Id& id) { return old.contains(id); });
}

std::vector<Id> Peel(const Objects& objects, const Id& id) {
  std::vector<Id> chain = {id};
  while (objects.TypeOf(chain.back()) == GIT_OBJECT_TAG) {
    if (chain.size() > kMaxNestedTags) throw UserError("a tag names too many others in turn");
    chain.push_back(objects.TargetOf(chain.back()));
  }
  return chain;
}

void History::Add(const Id& tip) {
  if (!tip.empty() && seen_.insert(tip).second) unread_.push_back(tip);
}

git_time_t History::TimeOf(const Id& commit) const {
  return git_commit_time(objects_.Commit(commit));
}

bool History::Contains(const Id& commit) {
  if (seen_.contains(commit) || !objects_.Has(commit)) return seen_.contains(commit);
  const git_time_t horizon = std::max<git_time_t>(TimeOf(commit), 0) - kClockSkewSeconds;
  while (!seen_.contains(commit)) {
    if (!unread_.empty()) {
      const Id id = std::move(unread_.back());
      unread_.pop_back();
      const git_object_t type = objects_.Has(id) ? objects_.TypeOf(id) : GIT_OBJECT_INVALID;
      if (type == GIT_OBJECT_TAG) Add(objects_.TargetOf(id));
      if (type == GIT_OBJECT_COMMIT) waiting_.emplace(TimeOf(id), id);
    } else if (waiting_.empty() || waiting_.top().first < horizon) {
      return false;
    } else {
      for (const Id& parent : objects_.ParentsOf(waiting_.top().second)) Add(parent);
      waiting_.pop();
    }
  }
  return true;
}

Id Recommit(Objects& objects, const Id& original, const Id& tree, const std::vector<Id>& parents) {
  const GitCommit commit = objects.Commit(original);
  return WriteCommit(objects, git_commit_author(commit), git_commit_committer(commit),
                     git_commit_message_encoding(commit), git_commit_message_raw(commit), tree,
                     parents);
}

Id MakeCommit(Objects& objects, const git_signature* author, const std::string& message,
              const Id& tree, const std::vector<Id>& parents) {
  return WriteCommit(objects, author, author, nullptr, message.c_str(), tree, parents);
}

void Export(const Objects& objects, const Id& tip, git_odb* target) {
  const auto held = [&](const Id& id) { return Holds(target, id); };
  if (tip.empty() || held(tip)) return;
  const std::vector<Id> chain = Peel(objects, tip);
  const git_object_t type = objects.TypeOf(chain.back());
  if (type == GIT_OBJECT_BLOB) objects.CopyTo(target, chain.back(), type);
  if (type == GIT_OBJECT_TREE) ExportTree(objects, chain.back(), target);
  for (const Id& id : CommitsUpTo(objects, type == GIT_OBJECT_COMMIT ? chain.back() : "", held)) {
    ExportTree(objects, objects.TreeOf(id), target);
    objects.CopyTo(target, id, GIT_OBJECT_COMMIT);
  }
  for (auto tag = chain.rbegin() + 1; tag != chain.rend(); ++tag) {
    objects.CopyTo(target, *tag, GIT_OBJECT_TAG);
  }
}

}  // namespace agentjail::sessions
