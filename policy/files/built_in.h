#pragma once

#include "policy/files/rule_builder.h"

// The built-in file rules, by subject. resolve.cc and permish.cc give their order.
namespace agentjail {

// system_paths.cc
void AddSystemPaths(RuleBuilder& rules);
void AddRuntimePaths(RuleBuilder& rules);
void AddSshConfigCopies(RuleBuilder& rules);
void HideHostSockets(RuleBuilder& rules);
bool IsSystemPath(std::string_view path);

// secret_paths.cc
void HideSecrets(RuleBuilder& rules);
void HideConfigDirectory(RuleBuilder& rules);
void ProtectSelf(RuleBuilder& rules);

// trigger_paths.cc
void ProtectHomeTriggers(RuleBuilder& rules);
void ProtectProjectTriggers(RuleBuilder& rules);
std::vector<std::string_view> ProjectTriggerNames();  // Relative to any directory of a project.

// cache_paths.cc
void AddCaches(RuleBuilder& rules);

// toolchain_paths.cc
void RevealToolchains(RuleBuilder& rules);

}  // namespace agentjail
