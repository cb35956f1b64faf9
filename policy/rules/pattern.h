#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail::rules {

struct Arguments;

// Globs, any of which may match: "a|b*".
using Choices = std::vector<std::string>;

Choices ReadChoices(std::string_view text);
bool MatchesAny(const Choices& choices, std::string_view text);
std::vector<std::string_view> SplitWords(std::string_view text);

// The shape of a command, such as "kubectl|oc delete ... --all !--dry-run". See docs/rules.md.
struct CommandPattern {
  Choices programs;               // Empty: any.
  std::vector<Choices> operands;  // The leading ones. An empty item skips any number.
  bool complete = false;          // No operand may follow them.
  std::vector<Choices> required;  // Options.
  std::vector<Choices> excluded;  // Options or operands.

  // Throws std::invalid_argument.
  static CommandPattern Read(std::string_view text);
  bool Matches(const Arguments& arguments) const;
};

}  // namespace agentjail::rules
