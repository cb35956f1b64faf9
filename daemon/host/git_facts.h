#pragma once

#include <memory>
#include <string>
#include <vector>

struct git_repository;

namespace agentjail {

// Call before any use of libgit2.
void InitializeGit();

// Asks libgit2 about a repository. It runs nothing, so a sandbox may have written what it reads.
// A repository that it cannot open ignores and tracks nothing.
class GitFacts {
 public:
  explicit GitFacts(std::string work_tree);

  // Paths are absolute, beneath the work tree.
  bool IgnoresDirectory(const std::string& path) const;
  std::vector<bool> Tracks(const std::vector<std::string>& paths) const;

  // Changes whenever the answers of Tracks may.
  std::string IndexVersion() const;

 private:
  std::string work_tree_;
  std::unique_ptr<git_repository, void (*)(git_repository*)> repository_;
};

}  // namespace agentjail
