#include <algorithm>

#include "policy/shell/interpreter.h"

namespace agentjail::shell {
namespace {

constexpr std::string_view kDirectoryStack = "DIRSTACK";

Words WithoutOptions(Words words) {
  while (!words.empty() && words[0].text.size() > 1 && words[0].text[0] == '-') {
    const bool last = words[0].text == "--";
    words = words.subspan(1);
    if (last) break;
  }
  return words;
}

}  // namespace

// Only the builtins that change the shell. To the world, `echo` is a program like any other.
std::optional<Value> Interpreter::RunBuiltin(Words words, const Value& input) {
  const std::string& name = words[0].text;
  const Words arguments = words.subspan(1);
  const Words operands = WithoutOptions(arguments);
  if (name == "cd" || name == "pushd" || name == "popd") {
    RunDirectoryBuiltin(words);
  } else if (name == "eval") {
    Value code;
    for (const Value& word : operands) (code += word) += {" "};
    world_.Notice(World::Hazard::kEval, code);
    return RunCode(code, input);
  } else if (name == "command" || name == "builtin") {
    if (std::ranges::any_of(arguments.first(arguments.size() - operands.size()), [](auto& option) {
          return option.text.find_first_of("vV") != std::string::npos;
        })) {
      return operands.empty() ? Value{} : Value{"/usr/bin/" + operands[0].text};
    }

    return RunWords(operands, input);
  } else if (name == "read" || name == "mapfile" || name == "readarray") {
    Read(words, input);
  } else if (name == "unset") {
    for (const Value& variable : operands) SetVariable(variable.text, {});
  } else if (name == "set" && !arguments.empty()) {
    const auto dashes = std::ranges::find(arguments, "--", &Value::text);
    if (dashes != arguments.end()) SetArguments({dashes + 1, arguments.end()});
  } else if (name == "shift") {
    const std::optional<Values> old = Lookup("@");
    if (old && !old->empty()) SetArguments(Words(*old).subspan(1));
  } else if (name == "trap") {
    if (operands.size() > 1) traps_.push_back(operands[0]);
  } else if (name == "printf" && arguments.size() > 2 && arguments[0].text == "-v") {
    Values plain(words.begin() + 2, words.end());
    plain[0] = words[0];
    SetVariable(arguments[1].text, world_.RunProgram(plain, input));
  } else {
    return std::nullopt;
  }
  return Value{};
}

void Interpreter::Assign(const Word& word, const Value& input) {
  const std::string& start = word.parts[0].text;
  const std::string name = start.substr(0, NameLength(start));
  const bool element = start[name.size()] == '[';
  const bool appends = start[name.size()] == '+';
  Values values = element || appends ? Lookup(name).value_or(Values()) : Values();
  if (word.parts.back().kind == Part::Kind::kArray) {
    for (const Word& item : word.parts.back().words) Expand(item, input, values);
  } else {
    Value value = ExpandWhole(word, input);
    value.text.erase(0, value.text.find('=') + 1);
    if (appends && !values.empty()) {
      values[0] += value;
    } else {
      values.push_back(std::move(value));
    }
  }
  variables_.Set(name, std::move(values));
}

void Interpreter::Declare(const Command& command, const Value& input) {
  for (const Word& word : command.assignments) Assign(word, input);
  for (const Word& word : command.words) {
    if (IsAssignment(word)) {
      Assign(word, input);
    } else {
      ExpandWhole(word, input);
    }
  }
}

void Interpreter::RunDirectoryBuiltin(Words words) {
  const Words operands = WithoutOptions(words.subspan(1));
  if (words[0].text == "cd") {
    if (!operands.empty() && operands[0].text != "-") return ChangeDirectory(operands[0].text);
    const std::optional<Values> target = Lookup(operands.empty() ? "HOME" : "OLDPWD");
    return ChangeDirectory(target && !target->empty() ? target->front().text
                                                      : Value::Unknown().text);
  }
  Values stack = Lookup(kDirectoryStack).value_or(Values());
  const Value here{directory()};
  if (words[0].text == "pushd" && !operands.empty()) {
    ChangeDirectory(operands[0].text);
  } else if (!stack.empty()) {
    ChangeDirectory(stack.back().text);
    stack.pop_back();
  }
  if (words[0].text == "pushd") stack.push_back(here);
  variables_.Set(kDirectoryStack, std::move(stack));
}

void Interpreter::Read(Words words, const Value& input) {
  Charge(input.text.size());
  Values names;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i].text;
    if (NameLength(word) > 0) {
      names.push_back(words[i]);
    } else if (word.starts_with('-') && word.find_first_of("dnNpu") == word.size() - 1) {
      ++i;
    }
  }
  if (names.empty()) names.push_back({"REPLY"});
  Values lines = SplitValue(input, "\n");
  if (lines.empty()) lines.push_back(Value::Unknown());
  if (words[0].text != "read") return variables_.Set(names.back().text, std::move(lines));
  const Values fields = names.size() == 1 ? Values{lines[0]} : SplitValue(lines[0], " \t");
  for (size_t i = 0; i < names.size(); ++i) {
    SetVariable(names[i].text, i < fields.size() ? fields[i] : Value::Unknown(input.origins));
  }
}

}  // namespace agentjail::shell
