#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "policy/files/rule_builder.h"

// The built-in file rules that only a Mac has.
namespace agentjail {

void AddMacosSystemPaths(RuleBuilder& rules);

// Whether a launch there must not make it writable.
bool IsMacosSystemDirectory(std::string_view path);

// For the shield, once the project is in: the temporary directories, and the folders of HOME that
// stay read-only even in a launch there.
void AddMacosUserPaths(RuleBuilder& rules);
void HideMacosSecrets(RuleBuilder& rules);

// Seatbelt judges a path at each access, so a rule for names also covers files that come later.
struct NameRule {
  std::span<const std::string> names;       // Globs, with `*` and `[...]` only.
  std::span<const std::string> exceptions;  // The same.
  Access access;                            // The most that a regular file of such a name gets.
  PathClass path_class;
};

// No NameRule holds in a directory of one of these names: packages ship test keys and CA bundles.
inline constexpr std::string_view kDependencyDirectories[] = {".git", ".venv", "node_modules",
                                                              "site-packages"};

// What holds strictly beneath `rule`'s path, as far as that rule governs.
std::optional<NameRule> NameRuleBeneath(const Spec& spec, const PathRule& rule);

// The rule that takes `governing`'s place at `target` because of its name, if any.
std::optional<PathRule> RuleByName(const Spec& spec, const PathRule& governing,
                                   const ResolvedPath& target);

// Gives a rule of its own to each file that is named like a secret, yet is tracked by git or lies
// in an ignored directory. `untracked` are the others.
void ExemptTrackedNames(RuleBuilder& rules, const std::vector<std::string>& untracked);

}  // namespace agentjail
