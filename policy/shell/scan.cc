#include <algorithm>
#include <cctype>

#include "policy/shell/parser.h"

namespace agentjail::shell {
namespace {

bool EndsWord(char c) {
  return c == ' ' || c == '\t' || c == '\n' || c == ';' || c == '&' || c == '|' || c == '(' ||
         c == ')' || c == '<' || c == '>';
}

// Reads at most `limit` digits at `at`.
unsigned TakeNumber(std::string_view text, size_t& at, unsigned base, int limit) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  unsigned number = 0;
  for (; limit > 0 && at < text.size(); --limit, ++at) {
    const size_t digit = kDigits.find(std::tolower(static_cast<unsigned char>(text[at])));
    if (digit >= base) break;
    number = number * base + digit;
  }
  return number;
}

}  // namespace

size_t NameLength(std::string_view text) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (text.empty() || (text[0] >= '0' && text[0] <= '9')) return 0;
  return std::ranges::find_if_not(text, in_name) - text.begin();
}

bool IsAssignment(const Word& word) {
  if (word.parts.empty() || word.parts[0].kind != Part::Kind::kText || word.parts[0].quoted) {
    return false;
  }
  std::string_view text = word.parts[0].text;
  const size_t length = NameLength(text);
  if (length == 0) return false;
  text.remove_prefix(length);
  if (!text.starts_with('[')) return text.starts_with('=') || text.starts_with("+=");
  return std::ranges::any_of(word.parts, [](const Part& part) {
    return !part.quoted && (part.text.find("]=") != std::string::npos ||
                            part.text.find("]+=") != std::string::npos);
  });
}

std::string DecodeEscapes(std::string_view text) {
  constexpr std::string_view kLetters = "abeEfnrtv\\'\"?";
  constexpr std::string_view kMeanings = "\a\b\x1b\x1b\f\n\r\t\v\\'\"?";
  std::string decoded;
  for (size_t at = 0; at < text.size();) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      decoded += text[at++];
      continue;
    }
    const char c = text[++at];
    if (c >= '0' && c <= '7') {
      decoded += static_cast<char>(TakeNumber(text, at, 8, 3));
    } else if (c == 'x' || c == 'u' || c == 'U') {
      const unsigned code = TakeNumber(text, ++at, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8);
      decoded += c == 'x' || code < 0x80 ? static_cast<char>(code) : '_';  // No rule needs more.
    } else if (const size_t index = kLetters.find(c); index != std::string_view::npos) {
      decoded += kMeanings[index];
      ++at;
    } else {
      decoded += '\\';
    }
  }
  return decoded;
}

bool Parser::Take(std::string_view token) {
  if (!Sees(token)) return false;
  at_ += token.size();
  return true;
}

void Parser::Expect(std::string_view token) {
  if (!Take(token)) Unexpected();
}

bool Parser::AtWord() const { return !AtEnd() && (!EndsWord(Peek()) || Sees("<(") || Sees(">(")); }

std::string_view Parser::PeekKeyword() const {
  constexpr size_t kLongestKeyword = 8;
  size_t length = 0;
  while (at_ + length < text_.size() && !EndsWord(Peek(length))) {
    if (Peek(length) == '\\' && Peek(length + 1) == '\n' && EndsWord(Peek(length + 2))) break;
    if (++length > kLongestKeyword) return {};
  }
  return text_.substr(at_, length);
}

bool Parser::TakeKeyword(std::string_view keyword) {
  if (!Sees(keyword) || PeekKeyword() != keyword) return false;
  at_ += keyword.size();
  SkipBlanks();
  return true;
}

void Parser::ExpectKeyword(std::string_view keyword) {
  if (!TakeKeyword(keyword)) Unexpected();
}

void Parser::SkipBlanks() {
  while (Take(" ") || Take("\t") || Take("\\\n")) {
  }
  if (Peek() == '#') at_ = std::min(text_.find('\n', at_), text_.size());
}

void Parser::SkipLines() {
  for (SkipBlanks(); Take("\n"); SkipBlanks()) ReadDocuments();
}

void Parser::Unexpected() const {
  if (AtEnd()) throw SyntaxError("it ends inside a quote, bracket or unfinished command");
  const std::string_view rest = text_.substr(at_, 20);
  const std::string token(rest.substr(0, rest.find_first_of(" \n")));
  throw SyntaxError(token.empty() ? "a line ends too early" : "`" + token + "` is unexpected");
}

}  // namespace agentjail::shell
