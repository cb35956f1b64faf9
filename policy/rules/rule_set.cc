#include "policy/rules/rule_set.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "policy/rules/rule.h"

namespace agentjail {
namespace {

// The programs to index a match under. "" stands for any.
std::set<std::string> ProgramsOf(const rules::Match& match) {
  std::set<std::string> names;
  for (const rules::CommandPattern& command : match.commands) {
    if (command.programs.empty()) return {""};
    for (const std::string& name : command.programs) {
      if (name.find_first_of("*?[") != std::string::npos) return {""};
      names.insert(name);
    }
  }
  return names.empty() ? std::set<std::string>{""} : names;
}

std::shared_ptr<const RuleSet> LoadBuiltIn() {
  rules::Definitions definitions;
  for (const PackText& pack : rules::BuiltInPacks()) rules::ReadPack(pack, true, definitions);
  return std::make_shared<const RuleSet>(std::move(definitions));
}

}  // namespace

RuleSet::RuleSet(rules::Definitions definitions) : definitions_(std::move(definitions)) {
  for (const rules::Rule& rule : definitions_.rules) {
    for (const rules::Match& match : rule.matches) {
      for (const std::string& program : ProgramsOf(match)) {
        for (const std::string& action : match.actions) {
          index_[action][program].push_back({&rule, &match});
        }
      }
    }
  }
}

std::span<const RuleSet::Candidate> RuleSet::Candidates(std::string_view action,
                                                        std::string_view program) const {
  const auto programs = index_.find(action);
  if (programs == index_.end()) return {};
  const auto found = programs->second.find(program);
  if (found == programs->second.end()) return {};
  return found->second;
}

const RE2& RuleSet::Compiled(const std::string& pattern) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const RE2>& compiled = compiled_[pattern];
  if (!compiled) compiled = std::make_shared<const RE2>(pattern, RE2::Quiet);
  return *compiled;
}

std::shared_ptr<const RuleSet> LoadRuleSet(std::span<const PackText> user_packs) {
  static const std::shared_ptr<const RuleSet> kBuiltIn = LoadBuiltIn();
  if (user_packs.empty()) return kBuiltIn;
  rules::Definitions definitions = kBuiltIn->definitions();
  for (const PackText& pack : user_packs) rules::ReadPack(pack, false, definitions);
  return std::make_shared<const RuleSet>(std::move(definitions));
}

std::vector<RuleInfo> ListRules(const RuleSet& rules) {
  std::vector<RuleInfo> list;
  for (const rules::Rule& rule : rules.definitions().rules) list.push_back(rule.info);
  std::ranges::sort(list, {}, &RuleInfo::id);
  return list;
}

bool NamesRule(std::string_view pattern, std::string_view id) {
  return GlobMatch(pattern, id, '/');
}

bool IsDisabled(const RuleInfo& rule, const Policy& policy) {
  const auto names_it = [&](const Entry& entry) { return NamesRule(entry.value, rule.id); };
  const auto requires_it = [&](const Entry& entry) {
    return entry.layer == Layer::kManaged && names_it(entry);
  };
  if (rule.locked || std::ranges::any_of(policy.enabled_rules, requires_it)) return false;
  return std::ranges::any_of(policy.disabled_rules, names_it) ||
         (rule.opt_in && std::ranges::none_of(policy.enabled_rules, names_it));
}

}  // namespace agentjail
