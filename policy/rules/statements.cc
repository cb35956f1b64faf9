#include <algorithm>

#include "base/text.h"
#include "policy/rules/inline_code.h"

namespace agentjail::rules {

std::vector<std::string> SplitStatements(std::string_view code) {
  std::vector<std::string> statements(1);
  const auto end_of = [&](std::string_view closer, size_t from) {
    return std::min(code.find(closer, from), code.size());
  };
  for (size_t at = 0; at < code.size(); ++at) {
    char c = code[at];
    const std::string_view rest = code.substr(at);
    std::string& statement = statements.back();
    if (c == '\'' || c == '"' || c == '`') {
      at = end_of({&c, 1}, at + 1);
      c = '?';
    } else if (rest.starts_with("/*")) {
      at = end_of("*/", at + 2) + 1;
      c = ' ';
    } else if (rest.starts_with("--") || rest.starts_with("//") || rest.starts_with("# ")) {
      at = end_of("\n", at);
      c = ' ';
    } else if (statement.empty() && (c == '\\' || c == '.')) {
      at = end_of("\n", at);  // A command for the client itself.
      continue;
    }
    if (c == ';') {
      statements.emplace_back();
    } else if (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
      statement += c;
    } else if (!statement.empty() && statement.back() != ' ') {
      statement += ' ';
    }
  }
  for (std::string& statement : statements) statement = ToLower(Trim(statement));
  std::erase(statements, "");
  return statements;
}

}  // namespace agentjail::rules
