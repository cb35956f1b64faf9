#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/sessions/git.h"
#include "daemon/sessions/tree.h"
#include "proto/session_store.pb.h"

// All that is ever read in a session's git directories: refs, their logs, the index and objects, as
// plain files. No git code opens one as a repository, so its configuration, hooks and alternates
// count for nothing.
namespace agentjail::sessions {

// Nothing if it lies outside the tree, or is a linked worktree's.
std::optional<std::string> FindGitDirectory(Tree& tree, const std::string& work_tree);

v1::StoredRepository ReadRefs(Tree& tree, const std::string& work_tree,
                              const std::string& git_directory);

// A linked worktree of a repository.
struct Worktree {
  std::string name;
  std::string named_path;  // Where git says that it is.
  std::string path;        // In the tree; empty if it is not there.
  Id head;
  std::string branch;
  std::string index;
};
Worktree ReadWorktree(Tree& tree, const v1::StoredRepository& repository, const std::string& name);

// The branches, named in full, that some work tree of the user's has checked out or is rebasing.
std::set<std::string> BranchesInUse(git_repository* users);

// Copies into the directory `staged` the object files that are not in `known` under the same name.
void StageObjects(Tree& tree, const std::string& git_directory, const std::string& known,
                  const std::string& staged);

}  // namespace agentjail::sessions
