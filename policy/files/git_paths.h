#pragma once

#include <string>
#include <vector>

#include "policy/files/git_config.h"
#include "policy/files/git_layout.h"
#include "policy/files/rule_builder.h"

namespace agentjail {

// Keeps from the sandbox what makes git run a program: hooks, configuration, and the pointers that
// say where those are.
class GitGuard {
 public:
  // Makes the user's own configuration readable, with all that it includes, and protects it.
  explicit GitGuard(RuleBuilder& rules);

  // Covers the repository's linked worktrees and submodules too.
  void Protect(const GitLayout& repository);

 private:
  void ReadConfig(const std::string& file, bool users_own, int depth,
                  std::vector<GitSetting>& into);
  void ProtectDirectory(const std::string& git_directory, const std::string& work_tree);
  void ProtectHooks(const std::string& directory, const std::string& work_tree);
  void ProtectWorktrees(const GitLayout& repository);
  void ProtectSubmodules(const std::string& directory, int depth);
  void ProtectObeyed(std::string path);

  RuleBuilder& rules_;
  std::vector<GitSetting> user_settings_;
  size_t includes_ = 0;
};

}  // namespace agentjail
