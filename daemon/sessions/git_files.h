#pragma once

#include <optional>
#include <string>

#include "daemon/sessions/tree.h"
#include "proto/session_store.pb.h"

// All that is ever read in a session's git directories: refs and objects, as plain files. No git
// code opens one as a repository, so its configuration, hooks and alternates count for nothing.
namespace agentjail::sessions {

// Nothing if it lies outside the tree, or is a linked worktree's.
std::optional<std::string> FindGitDirectory(Tree& tree, const std::string& work_tree);

v1::StoredRepository ReadRefs(Tree& tree, const std::string& work_tree,
                              const std::string& git_directory);

// Copies into the directory `staged` the object files that are not in `known` under the same name.
void StageObjects(Tree& tree, const std::string& git_directory, const std::string& known,
                  const std::string& staged);

}  // namespace agentjail::sessions
