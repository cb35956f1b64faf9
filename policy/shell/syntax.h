#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// The syntax tree of a bash script.
namespace agentjail::shell {

struct Command;
struct Word;

struct Part {
  enum class Kind {
    kText,
    kParameter,   // ${text operation words[0]}; a subscript is words[1].
    kCommand,     // $(script) or `script`.
    kProcess,     // <(script) or >(script).
    kArithmetic,  // $((words[0])).
    kArray,       // (words), in an assignment.
    kUnparsed,    // Bad syntax that bash finds only on expanding it; `text` is the error.
  };
  Kind kind = Kind::kText;
  bool quoted = false;
  std::string text;
  std::string operation;
  std::vector<Word> words;
  std::unique_ptr<Command> script;
};

struct Word {
  std::vector<Part> parts;

  // The text of a word with no quoting or expansion, else "".
  std::string_view Plain() const {
    const bool plain = parts.size() == 1 && parts[0].kind == Part::Kind::kText && !parts[0].quoted;
    return plain ? std::string_view(parts[0].text) : std::string_view();
  }
};

struct Redirection {
  enum class Kind { kRead, kWrite, kAppend, kDuplicate, kHereDocument, kHereString };
  Kind kind = Kind::kRead;
  int descriptor = 0;
  std::shared_ptr<Word> word;  // The target, or a document's body, which is read later.
};

struct Command {
  enum class Kind {
    kSimple,
    kList,
    kPipeline,
    kSubshell,
    kIf,        // Children: condition, body, condition, body, ..., and perhaps a last body.
    kWhile,     // Children: condition, body. Also `until` and `for ((;;))`.
    kFor,       // `name` takes each of `words`. Also `select`.
    kCase,      // `words` are the subject and the patterns; each child is an arm.
    kFunction,  // `name`, and one child.
    kTest,      // [[ words ]] or (( words )).
  };
  enum class Link { kAlways, kAnd, kOr };

  Kind kind = Kind::kSimple;
  Link link = Link::kAlways;  // To the previous command of its list.
  bool background = false;
  std::string name;
  std::vector<Word> assignments;
  std::vector<Word> words;
  std::vector<Redirection> redirections;
  std::vector<Command> children;
};

}  // namespace agentjail::shell
