#include "policy/rules/permish.h"

#include <algorithm>

#include "policy/rules/findings.h"

namespace agentjail::rules {
namespace {

bool IsSafeFlag(std::string_view flag, const Spec& spec) {
  static const Entries kDefault = {{"--write"}, {"--read-any"}};
  const std::optional<Entries>& listed = spec.policy->permish_safe_flags;
  // By default, reading everything is safe only where a sandbox hides the secrets.
  const bool must_be_chosen = flag == "--read-any" && !IsConfined(spec);
  return std::ranges::any_of(listed ? *listed : kDefault, [&](const Entry& entry) {
    return entry.value == flag && (!must_be_chosen || entry.layer != Layer::kBuiltIn);
  });
}

// The word's text, unless the shell could make other words of it.
std::optional<std::string> FixedText(const shell::Word& word) {
  std::string text;
  for (const shell::Part& part : word.parts) {
    if (!part.quoted && part.text.find_first_of("*?[{") != std::string::npos) return std::nullopt;
    text += part.text;
  }
  return text;
}

bool IsSafePermishCall(const shell::Command& command, const Spec& spec) {
  const auto is_text = [](const shell::Word& word) {
    return std::ranges::all_of(word.parts,
                               [](auto& part) { return part.kind == shell::Part::Kind::kText; });
  };
  const std::vector<shell::Word>& words = command.words;
  if (words.empty() || words[0].Plain() != "permish" || !command.assignments.empty() ||
      !std::ranges::all_of(words, is_text)) {
    return false;
  }
  bool is_value = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::optional<std::string> word = FixedText(words[i]);
    if (!word) return false;
    if (!is_value && (*word == "--" || !word->starts_with('-'))) return true;
    if (!is_value && !IsSafeFlag(word->substr(0, word->find('=')), spec)) return false;
    is_value = !is_value && (*word == "--workspace" || word->ends_with("-path"));
  }
  return false;
}

}  // namespace

bool IsSafePermishLine(const shell::Command& script, const Spec& spec) {
  using Kind = shell::Command::Kind;
  if (!script.redirections.empty() || script.background) return false;
  if (script.kind == Kind::kSimple) return IsSafePermishCall(script, spec);
  return (script.kind == Kind::kList || script.kind == Kind::kPipeline) &&
         !script.children.empty() && std::ranges::all_of(script.children, [&](const auto& child) {
           return IsSafePermishLine(child, spec);
         });
}

}  // namespace agentjail::rules
