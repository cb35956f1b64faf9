#pragma once

#include <functional>
#include <queue>
#include <set>
#include <string>
#include <vector>

#include "daemon/sessions/objects.h"

// Walks through commits. Unlike libgit2's, they stop quietly at the edge of a shallow clone.
namespace agentjail::sessions {

// No commit, the empty ID, comes before every commit.
bool IsAncestor(const Objects& objects, const Id& ancestor, const Id& tip);

// The nearest commit of `tip` that `other` has too; empty if there is none.
Id SharedCommit(const Objects& objects, const Id& tip, const Id& other);

// The commits of `tip` up to those that are `old`, parents first.
std::vector<Id> CommitsUpTo(const Objects& objects, const Id& tip,
                            const std::function<bool(const Id&)>& old);
std::vector<Id> CommitsSince(const Objects& objects, const Id& base, const Id& tip);

// `id`, and while the last is an annotated tag, what that names.
std::vector<Id> Peel(const Objects& objects, const Id& id);

// All that some tips lead to. It reads only as far back in time as it is asked about.
class History {
 public:
  explicit History(const Objects& objects) : objects_(objects) {}

  void Add(const Id& tip);  // Of any kind, or none.
  bool Contains(const Id& commit);

 private:
  git_time_t TimeOf(const Id& commit) const;

  const Objects& objects_;
  std::set<Id> seen_;
  std::vector<Id> unread_;
  std::priority_queue<std::pair<git_time_t, Id>> waiting_;
};

// A commit like `original`, less its signature.
Id Recommit(Objects& objects, const Id& original, const Id& tree, const std::vector<Id>& parents);
Id MakeCommit(Objects& objects, const git_signature* author, const std::string& message,
              const Id& tree, const std::vector<Id>& parents);

// Writes into `target` all that it lacks of `tip`, an object of any kind, each object after those
// that it refers to.
void Export(const Objects& objects, const Id& tip, git_odb* target);

bool Holds(git_odb* database, const Id& id);

}  // namespace agentjail::sessions
