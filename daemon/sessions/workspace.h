#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <string>
#include <vector>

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

// One of the repositories that the session started with.
struct Repository {
  v1::StoredRepository first;
  v1::StoredRepository base;  // As of the latest apply.
  v1::StoredRepository now;
  GitRepository users;  // Its counterpart in the project; may be null.
  Id first_tree;
  Id present_tree;
};

// A session's files and objects beside the user's, opened for one operation.
class Workspace {
 public:
  Workspace(Places where, v1::StoredBase first);
  Workspace(const Workspace&) = delete;
  ~Workspace();

  // Adds the session's own refs and objects.
  void ReadRepositories();

  // Puts the base's content beyond the reach of later edits, apart from the ignored files'. It is
  // read from the copy or the origin, whichever still has it. Returns false if it was cancelled.
  bool RecordBase(const std::atomic<bool>& cancelled);
  void Record(v1::StoredBase::File& file);

  // Whether git leaves the path out: a pattern ignores it, and no commit tracks it.
  bool IsIgnored(const std::string& path, bool is_directory);

  const Places places;
  v1::StoredBase base;
  Tree work;
  Tree project;
  Objects objects;
  std::vector<Repository> repositories;  // Outer ones first.

 private:
  struct DirectoryRules {
    IgnoreRules own;
    IgnoreRules excluded;  // By the user's git settings, at the top of a repository.
    bool is_top = false;
    bool is_ignored = false;
  };

  const DirectoryRules& RulesOf(const std::string& directory);
  bool MatchesIgnoreRule(const std::string& path, bool is_directory);

  Tree origin_;
  const std::string staged_;
  std::map<std::string, DirectoryRules> rules_;
};

}  // namespace agentjail::sessions
