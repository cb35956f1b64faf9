#include <algorithm>
#include <utility>

#include "policy/shell/parser.h"

namespace agentjail::shell {
namespace {

struct RedirectionOperator {
  std::string_view text;
  Redirection::Kind kind;
};

// Longest first.
constexpr RedirectionOperator kRedirectionOperators[] = {
    {"<<<", Redirection::Kind::kHereString},  {"<<-", Redirection::Kind::kHereDocument},
    {"<<", Redirection::Kind::kHereDocument}, {"<&", Redirection::Kind::kDuplicate},
    {"<>", Redirection::Kind::kAppend},       {"<", Redirection::Kind::kRead},
    {"&>>", Redirection::Kind::kAppend},      {"&>", Redirection::Kind::kWrite},
    {">>", Redirection::Kind::kAppend},       {">&", Redirection::Kind::kDuplicate},
    {">|", Redirection::Kind::kWrite},        {">", Redirection::Kind::kWrite},
};

// A delimiter is never expanded: it only loses its quotes.
std::string RemoveQuotes(std::string_view source) {
  std::string text;
  char quote = 0;
  for (size_t i = 0; i < source.size(); ++i) {
    const char c = source[i];
    const char next = i + 1 < source.size() ? source[i + 1] : '\0';
    if (quote != 0 && c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    } else if (c == '\\' && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      if (next != '\n') text += next;
      ++i;
    } else if (quote != 0 || c != '$' || (next != '\'' && next != '"')) {
      text += c;
    }
  }
  return text;
}

bool EndsInContinuation(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

}  // namespace

bool Parser::ParseRedirection(Command& command) {
  constexpr int kOtherDescriptor = 3;
  size_t prefix = 0;
  while (Peek(prefix) >= '0' && Peek(prefix) <= '9') ++prefix;
  if (Peek() == '{') {
    const size_t length = NameLength(text_.substr(at_ + 1));
    if (length > 0 && Peek(length + 1) == '}') prefix = length + 2;
  }
  const char first = Peek(prefix);
  if (first != '<' && first != '>' && (first != '&' || prefix > 0)) return false;
  if (Peek(prefix + 1) == '(') return false;
  const std::string_view rest = text_.substr(at_ + prefix);
  const auto* found = std::ranges::find_if(
      kRedirectionOperators, [&](const auto& known) { return rest.starts_with(known.text); });
  if (found == std::end(kRedirectionOperators)) return false;

  Redirection redirection{.kind = found->kind, .descriptor = first == '<' ? 0 : 1};
  if (prefix > 0) redirection.descriptor = prefix == 1 ? Peek() - '0' : kOtherDescriptor;
  at_ += prefix + found->text.size();
  SkipBlanks();
  const size_t start = at_;
  redirection.word = std::make_shared<Word>(ParseWord());
  if (redirection.kind == Redirection::Kind::kHereDocument) {
    const std::string_view source = text_.substr(start, at_ - start);
    const bool quoted = std::ranges::any_of(redirection.word->parts, &Part::quoted);
    redirection.word->parts.clear();
    documents_.push_back({redirection.word, RemoveQuotes(source), quoted,
                          /*strip_tabs=*/found->text == "<<-"});
  } else if (found->text == ">&" && redirection.descriptor == 1) {
    const std::string_view target = redirection.word->Plain();
    const bool names_file =
        target.empty() || target.find_first_not_of("0123456789-") != std::string_view::npos;
    if (names_file) redirection.kind = Redirection::Kind::kWrite;
  }
  command.redirections.push_back(std::move(redirection));
  return true;
}

std::string Parser::ReadDocumentText(const PendingDocument& document) {
  std::string body;
  while (!AtEnd()) {
    while (document.strip_tabs && Take("\t")) {
    }
    const size_t start = at_;
    const size_t length_before = body.size();
    for (bool continued = true; continued;) {
      const size_t end = std::min(text_.find('\n', at_), text_.size());
      const std::string_view line = text_.substr(at_, end - at_);
      continued = !document.quoted && end < text_.size() && EndsInContinuation(line);
      body += line.substr(0, line.size() - (continued ? 1 : 0));
      at_ = std::min(end + 1, text_.size());
    }
    const std::string_view line = std::string_view(body).substr(length_before);
    // Bash also accepts "EOF)" as the end of a document inside $( ).
    const bool closes = substitutions_ > 0 && line.starts_with(document.delimiter) &&
                        line.substr(document.delimiter.size()).starts_with(')');
    if (closes) at_ = start + document.delimiter.size();
    if (closes || line == document.delimiter) {
      body.resize(length_before);
      break;
    }
    body += '\n';
  }
  return body;
}

void Parser::ReadDocuments() {
  for (const PendingDocument& document : std::exchange(documents_, {})) {
    std::string body = ReadDocumentText(document);
    if (document.quoted) {
      document.body->parts.push_back({.quoted = true, .text = std::move(body)});
      continue;
    }
    try {
      Parser(body, depth_, extended_globs_).ParseExpandingText(*document.body, false);
    } catch (const SyntaxError& error) {
      document.body->parts.push_back({.kind = Part::Kind::kUnparsed, .text = error.what()});
    }
  }
}

}  // namespace agentjail::shell
