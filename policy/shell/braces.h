#pragma once

#include <functional>

#include "policy/shell/syntax.h"

namespace agentjail::shell {

// Unquoted text, or else any other part of a word.
struct Piece {
  std::string text;
  const Part* part = nullptr;
};
using Pieces = std::vector<Piece>;

// The words that `a{b,c}` stands for. A sequence such as {1..9} gives only its two ends.
// `charge` is told the size of each step, and may throw.
std::vector<Pieces> ExpandBraces(const Word& word, const std::function<void(size_t)>& charge);

}  // namespace agentjail::shell
