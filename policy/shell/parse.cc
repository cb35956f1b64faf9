#include <algorithm>

#include "policy/shell/parser.h"

namespace agentjail::shell {
namespace {

bool ClosesList(std::string_view word) {
  return word == "}" || word == "then" || word == "else" || word == "elif" || word == "fi" ||
         word == "do" || word == "done" || word == "esac";
}

bool TakesAssignments(std::string_view name) {
  return name == "declare" || name == "typeset" || name == "local" || name == "export" ||
         name == "readonly" || name == "alias" || name == "eval" || name == "let";
}

}  // namespace

Script Parse(std::string_view text) {
  if (text.size() > kMaxScriptBytes) throw LimitExceeded("it is longer than 1 MiB");
  Script script{.commands = {.kind = Command::Kind::kList}};
  try {
    const bool extended_globs = text.find("extglob") != std::string_view::npos;
    Parser(text, 0, extended_globs).ParseAll(script.commands);
  } catch (const SyntaxError& error) {
    script.error = error.what();
  }
  return script;
}

void Parser::ParseAll(Command& list) {
  ParseList(list);
  if (!AtEnd()) Unexpected();
}

bool Parser::AtListEnd() const {
  return AtEnd() || Peek() == ')' || Sees(";;") || Sees(";&") || ClosesList(PeekKeyword());
}

void Parser::ParseList(Command& list) {
  const NestingGuard guard(depth_);
  list.kind = Command::Kind::kList;
  Command::Link link = Command::Link::kAlways;
  for (SkipLines(); link != Command::Link::kAlways || !AtListEnd(); SkipLines()) {
    Command& command = list.children.emplace_back(ParsePipeline());
    command.link = link;
    link = Take("&&")   ? Command::Link::kAnd
           : Take("||") ? Command::Link::kOr
                        : Command::Link::kAlways;
    if (link != Command::Link::kAlways) continue;
    if (AtListEnd()) return;
    command.background = Take("&");
    if (!command.background && !Take(";") && Peek() != '\n') Unexpected();
  }
}

Command Parser::ParseBody() {
  Command list;
  ParseList(list);
  if (list.children.empty()) Unexpected();
  return list;
}

Command Parser::ParsePipeline() {
  bool prefixed = false;
  for (;; prefixed = true) {
    if (TakeKeyword("time")) {
      TakeKeyword("-p");
      TakeKeyword("--");
    } else if ((extended_globs_ && Sees("!(")) || !TakeKeyword("!")) {
      break;
    }
  }
  if (prefixed && (AtEnd() || Peek() == '\n' || Peek() == ';')) return {};

  const auto take_pipe = [this] { return !Sees("||") && (Take("|&") || Take("|")); };
  Command first = ParseCommand();
  if (!take_pipe()) return first;
  Command pipeline{.kind = Command::Kind::kPipeline};
  pipeline.children.push_back(std::move(first));
  do {
    SkipLines();
    pipeline.children.push_back(ParseCommand());
  } while (take_pipe());
  return pipeline;
}

Command Parser::ParseCommand() {
  if (std::optional<Command> compound = ParseCompound()) return std::move(*compound);
  if (TakeKeyword("coproc")) return ParseCoprocess();
  if (TakeKeyword("function")) {
    std::string name(ParseWord().Plain());
    SkipBlanks();
    const size_t before = at_;
    if (Take("(")) {
      SkipBlanks();
      if (!Take(")")) at_ = before;  // The body is a subshell.
    }
    return ParseFunctionBody(std::move(name));
  }
  const std::string_view keyword = PeekKeyword();
  if (ClosesList(keyword) || keyword == "in" || keyword == "]]") Unexpected();
  if (keyword == "!" && !extended_globs_) Unexpected();
  return ParseSimple();
}

Command Parser::ParseSimple() {
  Command command;
  for (;; SkipBlanks()) {
    if (ParseRedirection(command)) continue;
    if (!AtWord()) break;
    const bool may_assign = command.words.empty() || TakesAssignments(command.words[0].Plain());
    Word word = ParseWord(may_assign ? WordMode::kMayAssign : WordMode::kNormal);
    const bool assigns = command.words.empty() && IsAssignment(word);
    (assigns ? command.assignments : command.words).push_back(std::move(word));
  }
  const bool only_words = command.assignments.empty() && command.redirections.empty();
  if (only_words && command.words.empty()) Unexpected();
  if (only_words && command.words.size() == 1 && Take("(")) {
    SkipBlanks();
    Expect(")");
    return ParseFunctionBody(std::string(command.words[0].Plain()));
  }
  return command;
}

}  // namespace agentjail::shell
