#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/rules/judge.h"

namespace agentjail {

class RuleSet;

struct PackText {
  std::string name;  // The file, as errors should name it.
  std::string text;
};

struct RuleInfo {
  std::string id;
  Verdict verdict = Verdict::kDeny;
  bool locked = false;  // `disabled_rules` leaves it on.
  bool opt_in = false;  // Off until `enabled_rules` names it.
  std::string summary;
  std::string pack;  // PackText::name, or "built-in".
};

// The built-in packs and the user's. Throws UserError with file:line:column.
std::shared_ptr<const RuleSet> LoadRuleSet(std::span<const PackText> user_packs);

std::vector<RuleInfo> ListRules(const RuleSet& rules);

// Whether an item of `disabled_rules` names `id`. In the glob, `*` stops at `/`.
bool NamesRule(std::string_view pattern, std::string_view id);
bool IsDisabled(const RuleInfo& rule, const Policy& policy);

// Judges every rule's examples in an imaginary project. Returns one line for each that fails.
std::vector<std::string> CheckExamples(const std::shared_ptr<const RuleSet>& rules);

}  // namespace agentjail
