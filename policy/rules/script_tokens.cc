#include "policy/rules/script_tokens.h"

#include <algorithm>

#include "policy/shell/parse.h"

namespace agentjail::rules {

std::vector<Token> TokenizeScript(std::string_view code) {
  std::vector<Token> tokens;
  size_t open = 0;
  while (!code.empty()) {
    const char c = code[0];
    size_t length = 1;
    if (c == '\'' || c == '"' || c == '`') {
      const bool tripled = code.size() > 2 && code[1] == c && code[2] == c;
      const std::string_view quote = code.substr(0, tripled ? 3 : 1);
      size_t end = quote.size();
      while (end < code.size() && (code[end] != c || !code.substr(end).starts_with(quote))) {
        end += code[end] == '\\' ? 2 : 1;
      }
      tokens.push_back({Token::Kind::kString, code.substr(quote.size(), end - quote.size())});
      length = end + quote.size();
    } else if (c == '#' || code.starts_with("// ")) {
      length = code.find('\n');
    } else if (const size_t name = shell::NameLength(code); name > 0) {
      tokens.push_back({Token::Kind::kName, code.substr(0, length = name)});
    } else if (c == '\n') {
      if (open == 0) tokens.push_back({Token::Kind::kSymbol, ";"});
    } else if (c != ' ' && c != '\t' && c != '$') {
      if (c == '(' || c == '[') ++open;
      if ((c == ')' || c == ']') && open > 0) --open;
      tokens.push_back({Token::Kind::kSymbol, code.substr(0, 1)});
    }
    code.remove_prefix(std::min(length, code.size()));
  }
  return tokens;
}

}  // namespace agentjail::rules
