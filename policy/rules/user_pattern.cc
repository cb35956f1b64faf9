#include "policy/rules/user_pattern.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "base/path.h"
#include "base/text.h"
#include "policy/rules/pattern.h"

namespace agentjail::rules {
namespace {

constexpr size_t kMaxReadings = 256;
constexpr size_t kMaxPatternWords = 64;
constexpr std::string_view kShellOperators[] = {"|", "||", "&&", "&", ";", ">", ">>", "<"};

std::string_view Unquoted(std::string_view word) {
  const bool quoted =
      word.size() > 2 && (word[0] == '"' || word[0] == '\'') && word[0] == word.back();
  return quoted ? word.substr(1, word.size() - 2) : word;
}

// Programs are compared by their bare names, and all but an option's name in lower case.
std::string NormalWord(std::string_view word, bool is_program) {
  if (std::ranges::count(kShellOperators, word) > 0) {
    throw std::invalid_argument("a pattern is one command, so it cannot hold `" +
                                std::string(word) +
                                "`; list each command, or write choices without spaces, as `a|b`");
  }
  const std::string_view negation = word.substr(0, word.starts_with('!') ? 1 : 0);
  Choices choices = ReadChoices(Unquoted(word.substr(negation.size())));
  for (std::string& choice : choices) {
    if (is_program) {
      choice = std::string(BaseName(choice));
    } else if (!choice.starts_with('-')) {
      choice = ToLower(choice);
    } else if (const size_t equals = choice.find('='); equals != std::string::npos) {
      choice = choice.substr(0, equals + 1) + ToLower(Unquoted(choice.substr(equals + 1)));
    }
  }
  return std::string(negation) + Join(choices, "|");
}

bool MayBeCluster(std::string_view word) {
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  return word.size() > 2 && word[0] == '-' && std::ranges::all_of(word.substr(1), is_letter);
}

bool MayTakeValue(std::string_view option, std::string_view next) {
  return option.starts_with('-') && option.find('=') == option.npos && !next.starts_with('-') &&
         !next.starts_with('!') && next != "$" && next != "...";
}

std::string WithValue(std::string_view option, std::string_view value) {
  Choices choices;
  for (const std::string& name : ReadChoices(option)) {
    for (const std::string& one : ReadChoices(value)) {
      if (choices.size() == kMaxReadings) {
        throw std::invalid_argument("an option has too many choices; split the pattern");
      }
      choices.emplace_back(name).append("=").append(one);
    }
  }
  return Join(choices, "|");
}

void AddReadings(const std::string& start, std::span<const std::string> words,
                 std::vector<std::string>& readings) {
  if (readings.size() == kMaxReadings) {
    throw std::invalid_argument(
        "this can be read in too many ways; write values as `--name=value`");
  }
  if (words.empty()) return readings.push_back(start);
  AddReadings(start + " " + words[0], words.subspan(1), readings);
  if (words.size() > 1 && MayTakeValue(words[0], words[1])) {
    AddReadings(start + " " + WithValue(words[0], words[1]), words.subspan(2), readings);
  }
  if (MayBeCluster(words[0])) {
    std::string apart = start;
    for (const char letter : words[0].substr(1)) apart.append(" -").push_back(letter);
    AddReadings(apart, words.subspan(1), readings);
  }
}

}  // namespace

std::vector<std::string> ReadingsOfPattern(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : SplitWords(text)) {
    words.push_back(NormalWord(word, words.empty()));
  }
  if (words.size() > kMaxPatternWords) {
    throw std::invalid_argument("a command may have at most 64 words; skip some with `...`");
  }
  if (words.empty()) return {""};
  std::vector<std::string> readings;
  AddReadings(words[0], std::span(words).subspan(1), readings);
  return readings;
}

}  // namespace agentjail::rules
