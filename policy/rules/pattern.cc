#include "policy/rules/pattern.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "base/text.h"
#include "policy/rules/program.h"

namespace agentjail::rules {
namespace {

constexpr size_t kMaxPatternOperands = 32;

bool HasAny(const Arguments& arguments, const Choices& choices) {
  return std::ranges::any_of(choices, [&](const std::string& choice) {
    if (choice.starts_with('-')) return arguments.Has(choice);
    return std::ranges::any_of(arguments.operands, [&](const Operand& operand) {
      return GlobMatch(choice, ToLower(operand.value.text));
    });
  });
}

// Bit i of `states` says that the operands so far can match the first i items.
bool MatchesOperands(const CommandPattern& pattern, const Arguments& arguments) {
  const size_t count = pattern.operands.size();
  const auto bit = [](size_t i) { return uint64_t{1} << i; };
  const auto with_skips = [&](uint64_t states) {
    for (size_t i = 0; i < count; ++i) {
      if ((states & bit(i)) != 0 && pattern.operands[i].empty()) states |= bit(i + 1);
    }
    return states;
  };
  uint64_t states = with_skips(1);
  for (const Operand& operand : arguments.operands) {
    if (states == 0 || (!pattern.complete && (states & bit(count)) != 0)) break;
    const std::string text = ToLower(operand.value.text);
    uint64_t next = operand.may_be_value && !pattern.complete ? states : 0;
    for (size_t i = 0; i < count; ++i) {
      if ((states & bit(i)) == 0) continue;
      if (pattern.operands[i].empty()) next |= bit(i);
      if (MatchesAny(pattern.operands[i], text)) next |= bit(i + 1);
    }
    states = with_skips(next);
  }
  return (states & bit(count)) != 0;
}

}  // namespace

Choices ReadChoices(std::string_view text) {
  const std::vector<std::string_view> pieces = Split(text, '|');
  return {pieces.begin(), pieces.end()};
}

bool MatchesAny(const Choices& choices, std::string_view text) {
  return std::ranges::any_of(choices, [&](const auto& choice) { return GlobMatch(choice, text); });
}

std::vector<std::string_view> SplitWords(std::string_view text) {
  std::vector<std::string_view> words = Split(Trim(text), ' ');
  std::erase(words, "");
  return words;
}

CommandPattern CommandPattern::Read(std::string_view text) {
  CommandPattern pattern;
  const std::vector<std::string_view> words = SplitWords(text);
  if (words.empty() || words[0].starts_with('-')) {
    throw std::invalid_argument("a command starts with a program's name, as in `git push --force`");
  }
  if (words[0] != "*") pattern.programs = ReadChoices(words[0]);
  for (const std::string_view word : std::span(words).subspan(1)) {
    if (word == "$") {
      pattern.complete = true;
    } else if (word.starts_with('!')) {
      pattern.excluded.push_back(ReadChoices(word.substr(1)));
    } else if (word.starts_with('-')) {
      pattern.required.push_back(ReadChoices(word));
    } else {
      pattern.operands.push_back(word == "..." ? Choices() : ReadChoices(ToLower(word)));
    }
  }
  if (pattern.operands.size() > kMaxPatternOperands) {
    throw std::invalid_argument("a command may name at most 32 operands; skip some with `...`");
  }
  return pattern;
}

bool CommandPattern::Matches(const Arguments& arguments) const {
  const auto present = [&](const Choices& choices) { return HasAny(arguments, choices); };
  return (programs.empty() || MatchesAny(programs, arguments.name)) &&
         MatchesOperands(*this, arguments) && std::ranges::all_of(required, present) &&
         std::ranges::none_of(excluded, present);
}

}  // namespace agentjail::rules
