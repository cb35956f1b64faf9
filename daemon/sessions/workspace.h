#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/sessions/git_files.h"
#include "daemon/sessions/objects.h"
#include "daemon/sessions/tree.h"
#include "policy/files/ignore_rules.h"
#include "proto/session_store.pb.h"

namespace agentjail::sessions {

// Where the parts of a session are, be it local or fetched.
struct Places {
  std::string name;
  std::string home;
  std::string directory;  // Holds `store` and `applies`.
  std::string origin;     // What the copy was made from.
  std::string work;       // The copy.
  std::string project;    // Where changes go.
  bool other_clone = false;
};

// One of the session's repositories.
struct Repository {
  v1::StoredRepository first;
  v1::StoredRepository base;  // As of the latest apply.
  v1::StoredRepository now;
  GitRepository users;  // Its counterpart in the project; may be null.
  Id first_tree;
  Id present_tree;
  bool is_new = false;    // The session made it, so `first` is empty.
  std::string made_from;  // If the project has none there yet, the empty one that `users` is.
  std::vector<Worktree> new_worktrees;
};

// A session's files and objects beside the user's, opened for one operation.
class Workspace {
 public:
  Workspace(Places where, v1::StoredBase first);
  Workspace(const Workspace&) = delete;
  ~Workspace();

  // Adds the session's own refs and objects.
  void ReadRepositories();

  // Adds a repository that the session made at `path`, unless it holds nothing.
  bool AddNewRepository(const std::string& path);

  // The innermost one that holds `path`, or null.
  const Repository* OwnerOf(const std::string& path) const;
  bool IsNewWorktree(const std::string& path) const;

  // A file that lasts no longer than this object.
  std::string WriteScratchFile(std::string_view content) const;

  // Puts the base's content beyond the reach of later edits, apart from the ignored files'. It is
  // read from the copy or the origin, whichever still has it. Returns false if it was cancelled.
  bool RecordBase(const std::atomic<bool>& cancelled);
  void Record(v1::StoredBase::File& file);

  // Whether git leaves the path out: a pattern ignores it, and no commit tracks it.
  bool IsIgnored(const std::string& path, bool is_directory);
  bool MatchesIgnoreRule(const std::string& path, bool is_directory);

  const Places places;
  v1::StoredBase base;
  Tree work;
  Tree project;
  Objects objects;
  std::deque<Repository> repositories;  // Outer ones first, among those that it started with.

 private:
  struct DirectoryRules {
    IgnoreRules own;
    IgnoreRules excluded;  // By the user's git settings, at the top of a repository.
    bool is_top = false;
    bool is_ignored = false;
  };

  const DirectoryRules& RulesOf(const std::string& directory);
  void FindNewWorktrees(Repository& repository);

  Tree origin_;
  const std::string staged_;
  std::map<std::string, DirectoryRules> rules_;
};

}  // namespace agentjail::sessions
