#pragma once

#include <string_view>
#include <vector>

namespace agentjail::rules {

struct Token {
  enum class Kind { kName, kString, kSymbol };
  Kind kind;
  std::string_view text;  // A string's is without its quotes. A statement ends at a ";".

  bool Is(std::string_view symbol) const { return kind == Kind::kSymbol && text == symbol; }
};

// The tokens that the common scripting languages share. Comments are dropped.
std::vector<Token> TokenizeScript(std::string_view code);

}  // namespace agentjail::rules
