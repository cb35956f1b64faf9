#include "policy/shell/parser.h"

namespace agentjail::shell {

std::optional<Command> Parser::ParseCompound() {
  Command command;
  if (AtArithmetic()) {
    command.kind = Command::Kind::kTest;
    command.words.push_back(ParseArithmetic());
  } else if (Take("(")) {
    command.kind = Command::Kind::kSubshell;
    command.children.push_back(ParseBody());
    Expect(")");
  } else if (TakeKeyword("{")) {
    command = ParseBody();
    ExpectKeyword("}");
  } else if (TakeKeyword("if")) {
    command = ParseIf();
  } else if (TakeKeyword("while") || TakeKeyword("until")) {
    command.kind = Command::Kind::kWhile;
    command.children.push_back(ParseBody());
    command.children.push_back(ParseLoopBody());
  } else if (TakeKeyword("for") || TakeKeyword("select")) {
    command = ParseFor();
  } else if (TakeKeyword("case")) {
    command = ParseCase();
  } else if (TakeKeyword("[[")) {
    command = ParseTest();
  } else {
    return std::nullopt;
  }
  do {
    SkipBlanks();
  } while (ParseRedirection(command));
  return command;
}

Command Parser::ParseIf() {
  Command command{.kind = Command::Kind::kIf};
  do {
    command.children.push_back(ParseBody());
    ExpectKeyword("then");
    command.children.push_back(ParseBody());
  } while (TakeKeyword("elif"));
  if (TakeKeyword("else")) command.children.push_back(ParseBody());
  ExpectKeyword("fi");
  return command;
}

Command Parser::ParseFor() {
  Command command{.kind = Command::Kind::kFor};
  if (AtArithmetic()) {
    command.kind = Command::Kind::kWhile;
    Command& header = command.children.emplace_back(Command{.kind = Command::Kind::kTest});
    header.words.push_back(ParseArithmetic());
    SkipBlanks();
  } else {
    command.name = ParseWord().Plain();
    SkipLines();
    if (TakeKeyword("in")) {
      for (; AtWord(); SkipBlanks()) command.words.push_back(ParseWord());
    } else {
      command.words.emplace_back().parts.push_back(
          {.kind = Part::Kind::kParameter, .quoted = true, .text = "@"});
    }
  }
  Take(";");
  SkipLines();
  command.children.push_back(ParseLoopBody());
  return command;
}

Command Parser::ParseLoopBody() {
  const bool braced = TakeKeyword("{");
  if (!braced) ExpectKeyword("do");
  Command body = ParseBody();
  ExpectKeyword(braced ? "}" : "done");
  return body;
}

Command Parser::ParseCase() {
  Command command{.kind = Command::Kind::kCase};
  command.words.push_back(ParseWord());
  SkipLines();
  ExpectKeyword("in");
  for (SkipLines(); PeekKeyword() != "esac"; SkipLines()) {
    Take("(");
    do {
      SkipBlanks();
      command.words.push_back(ParseWord());
      SkipBlanks();
    } while (Take("|"));
    Expect(")");
    ParseList(command.children.emplace_back());
    if (!Take(";;&") && !Take(";;") && !Take(";&")) break;
  }
  ExpectKeyword("esac");
  return command;
}

// Only the words matter, since a test runs nothing but their expansions.
Command Parser::ParseTest() {
  Command command{.kind = Command::Kind::kTest};
  int open = 0;
  for (SkipLines(); PeekKeyword() != "]]"; SkipLines()) {
    if (!command.words.empty() && command.words.back().Plain() == "=~") {
      command.words.push_back(ParseWord(WordMode::kRegex));
    } else if (AtWord()) {
      command.words.push_back(ParseWord(WordMode::kPattern));
    } else if (Take("(")) {
      ++open;
    } else if (open > 0 && Take(")")) {
      --open;
    } else if (!Take("&&") && !Take("||") && !Take("<") && !Take(">")) {
      Unexpected();
    }
  }
  if (open != 0 || command.words.empty()) Unexpected();
  ExpectKeyword("]]");
  return command;
}

Command Parser::ParseFunctionBody(std::string name) {
  SkipLines();
  std::optional<Command> body = ParseCompound();
  if (!body) Unexpected();
  Command command{.kind = Command::Kind::kFunction, .name = std::move(name)};
  command.children.push_back(std::move(*body));
  return command;
}

Command Parser::ParseCoprocess() {
  const size_t start = at_;
  std::optional<Command> body = ParseCompound();
  if (!body) {
    at_ += NameLength(text_.substr(at_));
    SkipBlanks();
    if (at_ != start && (text_[at_ - 1] == ' ' || text_[at_ - 1] == '\t')) body = ParseCompound();
  }
  if (!body) at_ = start;
  Command command{.kind = Command::Kind::kSubshell};
  command.children.push_back(body ? std::move(*body) : ParseSimple());
  return command;
}

}  // namespace agentjail::shell
