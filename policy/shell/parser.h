#pragma once

#include <optional>

#include "policy/shell/parse.h"

namespace agentjail::shell {

class SyntaxError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Recursive descent over characters: bash has no token stream apart from its grammar.
class Parser {
 public:
  Parser(std::string_view text, int depth, bool extended_globs)
      : text_(text), depth_(depth), extended_globs_(extended_globs) {}

  // Adds to `list` as it goes, so that a SyntaxError leaves the earlier commands there.
  void ParseAll(Command& list);

 private:
  enum class WordMode { kNormal, kMayAssign, kPattern, kRegex };
  struct PendingDocument {
    std::shared_ptr<Word> body;
    std::string delimiter;
    bool quoted;
    bool strip_tabs;
  };

  // scan.cc
  bool AtEnd() const { return at_ >= text_.size(); }
  char Peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : 0; }
  bool Sees(std::string_view token) const { return text_.substr(at_).starts_with(token); }
  bool Take(std::string_view token);
  void Expect(std::string_view token);
  bool AtWord() const;
  std::string_view PeekKeyword() const;
  bool TakeKeyword(std::string_view keyword);
  void ExpectKeyword(std::string_view keyword);
  void SkipBlanks();
  void SkipLines();
  [[noreturn]] void Unexpected() const;

  // parse.cc
  void ParseList(Command& list);
  Command ParseBody();
  bool AtListEnd() const;
  Command ParsePipeline();
  Command ParseCommand();
  Command ParseSimple();

  // parse_compound.cc
  std::optional<Command> ParseCompound();
  Command ParseIf();
  Command ParseFor();
  Command ParseLoopBody();
  Command ParseCase();
  Command ParseTest();
  Command ParseFunctionBody(std::string name);
  Command ParseCoprocess();

  // parse_redirection.cc
  bool ParseRedirection(Command& command);
  void ReadDocuments();
  std::string ReadDocumentText(const PendingDocument& document);

  // parse_word.cc
  Word ParseWord(WordMode mode = WordMode::kNormal);
  bool ParseQuoteOrExpansion(Word& word);
  void ParseExpandingText(Word& word, bool in_quotes);
  void ParseUntil(Word& word, char open, char close, bool quoted);
  void ParseArray(Word& word);
  void ParseDollar(Word& word, bool quoted);
  Part ParseBracedParameter(bool quoted);
  bool AtArithmetic();
  Word ParseArithmetic();
  Part ParseSubstitution(Part::Kind kind, bool quoted);
  Part ParseBackquotes(bool quoted, bool in_quotes);

  std::string_view text_;
  size_t at_ = 0;
  size_t looked_ahead_ = 0;
  int depth_;
  bool extended_globs_;
  int substitutions_ = 0;  // How many $( are open.
  std::vector<PendingDocument> documents_;
};

}  // namespace agentjail::shell
