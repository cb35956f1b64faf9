#include "policy/shell/interpreter.h"

#include <algorithm>
#include <utility>

#include "base/path.h"

namespace agentjail::shell {
namespace {

constexpr size_t kBaseWork = size_t{4} << 20;
constexpr size_t kMostWork = size_t{48} << 20;
constexpr size_t kWorkPerByte = 128;
constexpr size_t kWorkPerCommand = 96;
constexpr size_t kMaxDirectoryBytes = 4096;

// The directory and the functions are kept as variables, so that subshells scope them alike.
// No script can assign to these names.
constexpr std::string_view kDirectoryVariable = " directory";
std::string FunctionVariable(const std::string& name) { return " function " + name; }

bool IsNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos &&
         text[0] != '.';
}

bool ReadsLines(const Command& condition) {
  return std::ranges::any_of(condition.children, [](const Command& command) {
    return !command.words.empty() && command.words[0].Plain() == "read";
  });
}

}  // namespace

Interpreter::Interpreter(World& world, std::string home, const std::string& directory)
    : world_(world), home_(std::move(home)) {
  variables_.Set(kDirectoryVariable, {{directory}});
}

void Interpreter::Run(const Script& script, size_t size) {
  if (!script.error.empty()) world_.Notice(World::Hazard::kSyntaxError, {script.error});
  for (const Keep keep : {Keep::kEveryBranch, Keep::kFirstBranch, Keep::kNoBranch}) {
    keep_ = keep;
    work_left_ = std::min(kBaseWork + size * kWorkPerByte, kMostWork);
    const size_t mark = variables_.Mark();
    Execute(script.commands, {});
    while (!traps_.empty()) {
      for (const Value& trap : std::exchange(traps_, {})) RunCode(trap, {});
    }
    if (!branches_differ_) return;
    variables_.RollBack(mark);
  }
}

Value Interpreter::RunCode(const Value& code, const Value& input) {
  constexpr size_t kWorkPerParsedByte = 8;
  Charge(code.text.size() * kWorkPerParsedByte);

  const Script& script = scripts_.emplace_back(Parse(code.text));
  if (!script.error.empty()) world_.Notice(World::Hazard::kSyntaxError, {script.error});
  const unsigned outer = std::exchange(code_origins_, code_origins_ | code.origins);
  Value output = Execute(script.commands, input);
  code_origins_ = outer;
  return output;
}

Value Interpreter::RunWords(Words words, const Value& input) {
  if (words.empty()) return {};
  const NestingGuard guard(depth_, kMaxCallDepth);
  Charge(kWorkPerCommand + words.size() * sizeof(Value));
  const Value& name = words[0];
  if (name.text.starts_with(kUnknown) && name.text.find('/') == std::string::npos) {
    world_.Notice(World::Hazard::kUnknownCommand, {name.text, name.origins | code_origins_});
  }

  if (std::optional<Value> output = RunBuiltin(words, input)) return std::move(*output);
  return world_.RunProgram(words, input);
}

void Interpreter::SetArguments(Words arguments) {
  for (const Value& argument : arguments) Charge(sizeof(Value) + argument.text.size());
  variables_.Set("@", {arguments.begin(), arguments.end()});
}

void Interpreter::SetScriptName(const Value& name) {
  variables_.Set("0", {name});
  variables_.Set("BASH_SOURCE", {name});
}

void Interpreter::SetVariable(std::string_view name, Value value) {
  if (NameLength(name) > 0) variables_.Set(name, {std::move(value)});
}

void Interpreter::ChangeDirectory(std::string_view path) {
  std::string target = NormalizePath(JoinPath(directory(), path));
  Charge(target.size());
  if (target.size() > kMaxDirectoryBytes) return;  // No such directory can be entered.
  SetVariable("OLDPWD", {directory()});
  variables_.Set(kDirectoryVariable, {{std::move(target)}});
}

const std::string& Interpreter::directory() const {
  return variables_.Find(kDirectoryVariable)->front().text;
}

void Interpreter::Charge(size_t units) {
  if (units > work_left_) {
    throw LimitExceeded("it expands to too many commands or words");
  }
  work_left_ -= units;
}

Value Interpreter::Execute(const Command& command, const Value& input) {
  const NestingGuard guard(depth_, kMaxCallDepth);
  Charge(1);
  std::optional<Value> redirected;
  std::vector<std::pair<const Redirection*, Value>> writes;
  for (const Redirection& redirection : command.redirections) {
    if (redirection.kind == Redirection::Kind::kHereDocument ||
        redirection.kind == Redirection::Kind::kHereString) {
      redirected = ExpandWhole(*redirection.word, input);
      continue;
    }
    Values targets;
    Expand(*redirection.word, input, targets);
    for (Value& target : targets) {
      if (redirection.kind == Redirection::Kind::kRead) {
        redirected = world_.ReadFile(target);
      } else if (redirection.kind != Redirection::Kind::kDuplicate) {
        // Now, in the directory that the command starts in.
        target.text = JoinPath(directory(), target.text);
        writes.emplace_back(&redirection, std::move(target));
      }
    }
  }
  Value output = ExecuteBare(command, redirected ? *redirected : input);
  Charge(output.text.size());
  for (const auto& [redirection, target] : writes) {
    const Value content = redirection->descriptor == 1 ? std::exchange(output, {}) : Value{};
    world_.WriteFile(target, content, redirection->kind == Redirection::Kind::kAppend);
  }
  return output;
}

Value Interpreter::ExecuteBare(const Command& command, const Value& input) {
  if (command.kind == Command::Kind::kSimple) return ExecuteSimple(command, input);
  const std::vector<Command>& children = command.children;
  const bool exhaustive = command.kind == Command::Kind::kIf
                              ? children.size() % 2 == 1
                              : !command.words.empty() && command.words.back().Plain() == "*";
  const Branch first = exhaustive ? Branch::kFirstOfExhaustive : Branch::kFirst;
  Value output;
  switch (command.kind) {
    case Command::Kind::kList:
      return ExecuteList(command, input);
    case Command::Kind::kPipeline:
      return ExecutePipeline(command, input);
    case Command::Kind::kSubshell: {
      const Subshell subshell(*this);
      return Execute(children[0], input);
    }
    case Command::Kind::kIf:
      for (size_t i = 0; i < children.size(); ++i) {
        const bool condition = i % 2 == 0 && i + 1 < children.size();
        if (condition) {
          output.origins |= Execute(children[i], input).origins;
        } else {
          ExecuteBranch(children[i], input, i == 1 ? first : Branch::kLater, output);
        }
      }
      return output;
    case Command::Kind::kWhile:
      return ExecuteWhile(command, input);
    case Command::Kind::kFor:
      return ExecuteFor(command, input);
    case Command::Kind::kFunction:
      variables_.Set(FunctionVariable(command.name), {{std::to_string(functions_.size())}});
      functions_.push_back(children.data());
      return output;
    default:
      for (const Word& word : command.words) ExpandWhole(word, input);
      for (const Command& arm : children) {
        ExecuteBranch(arm, input, &arm == children.data() ? first : Branch::kLater, output);
      }
      return output;
  }
}

Value Interpreter::ExecuteList(const Command& command, const Value& input) {
  Value output, last;
  for (const Command& child : command.children) {
    const size_t mark = variables_.Mark();
    if (child.link == Command::Link::kOr) {
      ExecuteBranch(child, input, Branch::kLater, last);
    } else {
      output += std::exchange(last, Execute(child, input));
    }
    if (child.background) variables_.RollBack(mark);
  }
  return output += last;
}

// `output` is that of the alternatives before this one. Only one of them prints in each walk.
void Interpreter::ExecuteBranch(const Command& command, const Value& input, Branch branch,
                                Value& output) {
  const size_t mark = variables_.Mark();
  Value printed = Execute(command, input);
  const bool competes = !output.text.empty() && !printed.text.empty();
  branches_differ_ |= competes || variables_.Mark() != mark;
  if (output.text.empty() || (competes && keep_ == Keep::kEveryBranch))
    output.text = std::move(printed.text);
  output.origins |= printed.origins;
  const bool kept = keep_ == Keep::kEveryBranch || branch == Branch::kFirstOfExhaustive ||
                    (keep_ == Keep::kFirstBranch && branch == Branch::kFirst);
  if (!kept) variables_.RollBack(mark);
}

Value Interpreter::ExecutePipeline(const Command& command, const Value& input) {
  const bool outer = reads_pipe_;
  ++forks_;
  Value flow;
  for (const Command& stage : command.children) {
    const Subshell subshell(*this);
    reads_pipe_ = &stage != command.children.data();
    flow = Execute(stage, reads_pipe_ ? flow : input);
  }
  --forks_;
  reads_pipe_ = outer;
  return flow;
}

Value Interpreter::ExecuteWhile(const Command& command, const Value& input) {
  Value output;
  const auto turn = [&](const Value& line) {
    Execute(command.children[0], line);
    output += Execute(command.children[1], line);
  };
  const Values lines = ReadsLines(command.children[0]) ? SplitValue(input, "\n") : Values();
  for (const Value& line : lines) turn(line);
  if (lines.empty()) turn(input);
  return output;
}

Value Interpreter::ExecuteFor(const Command& command, const Value& input) {
  Values items;
  for (const Word& word : command.words) Expand(word, input, items);
  if (items.empty()) items.push_back(Value::Unknown());
  Value output;
  int numbers = 0;
  for (Value& item : items) {
    if (IsNumber(item.text) && ++numbers > 2) continue;  // One count is like another.
    SetVariable(command.name, std::move(item));
    output += Execute(command.children[0], input);
  }
  return output;
}

Value Interpreter::ExecuteSimple(const Command& command, const Value& input) {
  const std::string_view name = command.words.empty() ? "" : command.words[0].Plain();
  if (name == "export" || name == "declare" || name == "local" || name == "readonly" ||
      name == "typeset") {
    if (std::ranges::any_of(command.words, IsAssignment)) {
      Declare(command, input);
      return {};
    }
  }
  Values words;
  words.reserve(command.words.size());
  for (const Word& word : command.words) Expand(word, input, words);
  // An unset variable before a command, as in `$SUDO rm`, may well be nothing.
  const auto is_unset = [](const Value& word) { return word.text == std::string(1, kUnset); };
  words.erase(words.begin(), std::ranges::find_if_not(words, is_unset));

  const size_t mark = variables_.Mark();
  if (name != "read") {
    for (const Word& assignment : command.assignments) Assign(assignment, input);
  } else {
    for (const Word& assignment : command.assignments) ExpandWhole(assignment, input);
  }
  // With no command, as in $(< file), the input is the output.
  if (words.empty()) return command.assignments.empty() ? input : Value{};
  const size_t assigned = variables_.Mark();
  const Values* function =
      functions_.empty() ? nullptr : variables_.Find(FunctionVariable(words[0].text));
  Value output = function == nullptr
                     ? RunWords(words, input)
                     : CallFunction(*functions_[std::stoul(function->front().text)], words, input);
  if (variables_.Mark() == assigned) variables_.RollBack(mark);
  return output;
}

Value Interpreter::CallFunction(const Command& body, Words words, const Value& input) {
  Charge(kWorkPerCommand);
  // A function is walked once, however it recurses.
  if (const auto call = calls_.find(&body); call != calls_.end()) {
    if (forks_ > call->second) world_.Notice(World::Hazard::kForkBomb, words[0]);
    return Value::Unknown();
  }
  const Values outer = Lookup("@").value_or(Values{{std::string(1, kUnset)}});
  SetArguments(words.subspan(1));
  calls_[&body] = forks_;
  Value output = Execute(body, input);
  calls_.erase(&body);
  SetArguments(outer);
  return output;
}

}  // namespace agentjail::shell
