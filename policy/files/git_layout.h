#pragma once

#include <optional>
#include <string>

#include "policy/host.h"

namespace agentjail {

// Where a repository keeps things. All paths are canonical.
struct GitLayout {
  std::string work_tree;
  std::string git_directory;     // Holds HEAD and the index.
  std::string common_directory;  // Holds objects, hooks and config; differs in a linked worktree.
};

// The repository whose work tree is `directory`. A `.git` file is the agent's to write in a new
// directory, so it counts only if the directory that it names points back.
std::optional<GitLayout> ReadGitLayout(const Host& host, const std::string& directory);

// The work tree that a submodule's git directory names, or "".
std::string ConfiguredWorkTree(const Host& host, const std::string& git_directory);

// The path in a file such as `commondir`, resolved from `base`; "" if there is none.
std::string ReadGitPointer(const Host& host, const std::string& file, const std::string& base);

}  // namespace agentjail
