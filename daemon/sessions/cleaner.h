#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/sessions/plan.h"

namespace agentjail::sessions {

// Takes changes to protected files out of a repository's new objects: a later checkout, or a
// `git stash pop`, would otherwise bring what the apply withheld. Each call returns its argument if
// there is nothing to take out, and the same result every time.
class Cleaner {
 public:
  Cleaner(Plan& plan, const Repository& repository);

  Id Commit(const Id& tip);
  Id Stash(const Id& entry);
  Id Any(const Id& id);  // Also a tag, a tree or a blob.

  // `tree` as it may follow the commits `parents`, which are clean.
  Id TreeAfter(const Id& tree, const std::vector<Id>& parents);

  // Throws UserError if a new commit of `tip` lacks a file's content, as in a partial clone.
  void RequireWhole(const Id& tip);

  bool IsProtected(const std::string& path, const Entry& entry) const;

  // Some of the paths that were taken out.
  const std::set<std::string>& stripped() const { return stripped_; }

 private:
  bool IsOfBareRepository(const Id& tree, const std::string& path);
  Id Retag(const Id& tag, const Id& target);

  Plan& plan_;
  Objects& objects_;
  const std::string& top_;
  GitOdb known_;
  Id beside_;  // A tree that is checked out along with the one being cleaned.
  std::map<Id, Id> cleaned_;
  std::set<Id> whole_;
  std::set<std::string> stripped_;
};

}  // namespace agentjail::sessions
