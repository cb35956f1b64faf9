#include <algorithm>
#include <utility>

#include "policy/shell/parser.h"

namespace agentjail::shell {
namespace {

void AddText(Word& word, std::string_view text, bool quoted) {
  if (word.parts.empty() || word.parts.back().kind != Part::Kind::kText ||
      word.parts.back().quoted != quoted) {
    word.parts.push_back({.quoted = quoted});
  }
  word.parts.back().text += text;
}

bool IsOneOf(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// The index of the quote that closes the one at `open`, else the end of the text.
size_t ClosingQuote(std::string_view text, size_t open, bool escapes) {
  size_t at = open + 1;
  while (at < text.size() && text[at] != text[open]) at += escapes && text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

}  // namespace

Word Parser::ParseWord(WordMode mode) {
  if (!AtWord() && (mode != WordMode::kRegex || Peek() != '(')) Unexpected();
  Word word;
  while (!AtEnd()) {
    if (ParseQuoteOrExpansion(word)) continue;
    const char c = Peek();
    const bool globs = extended_globs_ || mode == WordMode::kPattern;
    if (globs && Peek(1) == '(' && IsOneOf(c, "?*+@!")) {
      at_ += 2;
      Word alternatives;
      ParseUntil(alternatives, '(', ')', false);
      AddText(word, "*", false);
      for (Part& part : alternatives.parts) {
        if (part.kind != Part::Kind::kText) word.parts.push_back(std::move(part));
      }
    } else if ((c == '<' || c == '>') && Peek(1) == '(') {
      at_ += 2;
      word.parts.push_back(ParseSubstitution(Part::Kind::kProcess, true));
    } else if (c == '(' && mode == WordMode::kRegex) {
      ++at_;
      ParseUntil(word, '(', ')', false);
    } else if (c == '(' && mode == WordMode::kMayAssign && IsAssignment(word) &&
               text_[at_ - 1] == '=') {
      ParseArray(word);
      mode = WordMode::kNormal;
    } else if (AtWord() || (c == '|' && mode == WordMode::kRegex)) {
      AddText(word, text_.substr(at_++, 1), false);
    } else {
      break;
    }
  }
  return word;
}

bool Parser::ParseQuoteOrExpansion(Word& word) {
  switch (Peek()) {
    case '\\':
      if (Take("\\\n")) return true;
      if (at_ + 1 < text_.size()) ++at_;
      AddText(word, text_.substr(at_++, 1), true);
      return true;
    case '\'': {
      const size_t open = std::exchange(at_, ClosingQuote(text_, at_, false));
      AddText(word, text_.substr(open + 1, at_ - open - 1), true);
      Expect("'");
      return true;
    }
    case '"':
      ++at_;
      if (Peek() == '"') AddText(word, "", true);
      ParseExpandingText(word, true);
      Expect("\"");
      return true;
    case '`':
      word.parts.push_back(ParseBackquotes(false, false));
      return true;
    case '$':
      ParseDollar(word, false);
      return true;
    default:
      return false;
  }
}

// The inside of double quotes, or the body of a here-document.
void Parser::ParseExpandingText(Word& word, bool in_quotes) {
  const auto special = [&](char c) {
    return c == '$' || c == '`' || c == '\\' || (in_quotes && c == '"');
  };
  while (!AtEnd() && !(in_quotes && Peek() == '"')) {
    if (Take("\\\n")) continue;
    if (Peek() == '$') {
      ParseDollar(word, true);
    } else if (Peek() == '`') {
      word.parts.push_back(ParseBackquotes(true, in_quotes));
    } else {
      if (Peek() == '\\' && special(Peek(1))) ++at_;
      const size_t start = at_++;
      while (!AtEnd() && !special(Peek())) ++at_;
      AddText(word, text_.substr(start, at_ - start), true);
    }
  }
}

// Reads past the `close` that pairs with an `open` already taken.
void Parser::ParseUntil(Word& word, char open, char close, bool quoted) {
  const NestingGuard guard(depth_);
  for (size_t level = 1;;) {
    if (AtEnd()) Unexpected();
    if (ParseQuoteOrExpansion(word)) continue;
    if (open == '\0' && !quoted && (Take("<(") || Take(">("))) {
      word.parts.push_back(ParseSubstitution(Part::Kind::kProcess, true));
      continue;
    }
    const char c = text_[at_++];
    if (c == close && --level == 0) return;
    if (c == open && open != '\0') ++level;
    AddText(word, {&c, 1}, quoted);
  }
}

void Parser::ParseArray(Word& word) {
  Expect("(");
  Part array{.kind = Part::Kind::kArray};
  for (SkipLines(); !Take(")"); SkipLines()) array.words.push_back(ParseWord());
  word.parts.push_back(std::move(array));
}

void Parser::ParseDollar(Word& word, bool quoted) {
  ++at_;
  while (Take("\\\n")) {
  }
  if (AtArithmetic()) {
    Part part{.kind = Part::Kind::kArithmetic};
    part.words.push_back(ParseArithmetic());
    word.parts.push_back(std::move(part));
  } else if (Take("[")) {
    Part part{.kind = Part::Kind::kArithmetic};
    ParseUntil(part.words.emplace_back(), '[', ']', true);
    word.parts.push_back(std::move(part));
  } else if (Take("(")) {
    word.parts.push_back(ParseSubstitution(Part::Kind::kCommand, quoted));
  } else if (Take("{")) {
    word.parts.push_back(ParseBracedParameter(quoted));
  } else if (!quoted && Peek() == '\'') {
    const size_t open = std::exchange(at_, ClosingQuote(text_, at_, true));
    const std::string text = DecodeEscapes(text_.substr(open + 1, at_ - open - 1));
    AddText(word, std::string_view(text).substr(0, text.find('\0')), true);
    Expect("'");
  } else if (quoted || Peek() != '"') {
    const size_t length = IsOneOf(Peek(), "0123456789@*#?$!-") ? 1 : NameLength(text_.substr(at_));
    if (length == 0) return AddText(word, "$", quoted);
    word.parts.push_back({.kind = Part::Kind::kParameter,
                          .quoted = quoted,
                          .text = std::string(text_.substr(at_, length))});
    at_ += length;
  }
}

Part Parser::ParseBracedParameter(bool quoted) {
  Part part{.kind = Part::Kind::kParameter, .quoted = quoted};
  part.words.resize(2);
  const size_t start = at_;
  if (IsOneOf(Peek(), "#!") && Peek(1) != '}') ++at_;  // A length or an indirection.
  if (const size_t length = NameLength(text_.substr(at_)); length > 0) {
    at_ += length;
  } else if (IsOneOf(Peek(), "@*#?!-")) {
    ++at_;
  } else {
    while (Peek() >= '0' && Peek() <= '9') ++at_;
  }
  part.text = text_.substr(start, at_ - start);
  if (Take("[")) ParseUntil(part.words[1], '[', ']', false);
  for (const std::string_view operation : {":-", ":=", ":?", ":+", "##", "%%", "//", "-", "=", "?",
                                           "+", "#", "%", "/", ":", "^", ",", "@"}) {
    if (!Take(operation)) continue;
    part.operation = operation;
    break;
  }
  ParseUntil(part.words[0], '\0', '}', quoted);
  return part;
}

// "((" opens arithmetic only if its inner parenthesis closes together with the outer one.
bool Parser::AtArithmetic() {
  if (!Sees("((")) return false;
  size_t level = 1;
  for (size_t i = at_ + 2; i < text_.size(); ++i) {
    const size_t from = i;
    const char c = text_[i];
    if (c == '\\') ++i;
    if (c == '\'' || c == '"') i = ClosingQuote(text_, i, c == '"');
    looked_ahead_ += 1 + i - from;
    if (looked_ahead_ > text_.size() * kMaxNesting)
      throw LimitExceeded("its parentheses nest too deeply");
    if (c == '(') ++level;
    if (c == ')' && --level == 0) return text_.substr(i).starts_with("))");
  }
  return true;  // Unclosed either way, and this reading fails at once.
}

Word Parser::ParseArithmetic() {
  Expect("((");
  Word word;
  ParseUntil(word, '(', ')', true);
  Expect(")");
  return word;
}

Part Parser::ParseSubstitution(Part::Kind kind, bool quoted) {
  Part part{.kind = kind, .quoted = quoted, .script = std::make_unique<Command>()};
  std::vector<PendingDocument> outer = std::exchange(documents_, {});
  ++substitutions_;
  ParseList(*part.script);
  --substitutions_;
  Expect(")");
  outer.insert(outer.end(), documents_.begin(), documents_.end());
  documents_ = std::move(outer);
  return part;
}

Part Parser::ParseBackquotes(bool quoted, bool in_quotes) {
  std::string source;
  for (++at_; !Take("`"); source += text_[at_++]) {
    if (Peek() == '\\' && IsOneOf(Peek(1), in_quotes ? "$`\\\"" : "$`\\")) ++at_;
    if (AtEnd()) Unexpected();
  }
  Part part{.kind = Part::Kind::kCommand, .quoted = quoted, .script = std::make_unique<Command>()};
  try {
    Parser(source, depth_, extended_globs_).ParseAll(*part.script);
  } catch (const SyntaxError& error) {
    part.kind = Part::Kind::kUnparsed;
    part.text = error.what();
  }
  return part;
}

}  // namespace agentjail::shell
