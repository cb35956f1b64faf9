// The programs that run a command for each of many names.
#include <algorithm>
#include <utility>

#include "base/path.h"
#include "base/text.h"
#include "policy/rules/command_judge.h"

namespace agentjail::rules {
namespace {

// The parts of a find command that tell which files it reaches, and what it does to them.
struct FindExpression {
  std::vector<std::string> roots;
  std::vector<std::string> names;
  bool narrowed = false;  // By a test other than a name or a type.
  bool deletes = false;
  std::vector<shell::Words> commands;
};

bool NarrowsSearch(std::string_view test) {
  static const Choices kTests = ReadChoices(
      "-*path|-*regex|-*wholename|-[acm]time|-[acm]min|-*newer*|-size|-empty|-perm|-*lname|-xtype|"
      "-inum|-samefile|-links|-nouser|-executable");
  return MatchesAny(kTests, test);
}

FindExpression ReadFindExpression(shell::Words words) {
  FindExpression find;
  size_t at = 1;
  const auto next_is = [&](size_t ahead, std::string_view text) {
    return at + ahead < words.size() && words[at + ahead].text == text;
  };
  while (next_is(0, "-L") || next_is(0, "-H") || next_is(0, "-P") || next_is(0, "--")) ++at;
  for (; at < words.size() && words[at].text.find_first_of("-(!") != 0; ++at) {
    // With no root, find searches the working directory, and never "/".
    const bool unset = words[at].text == std::string(1, shell::kUnset);
    find.roots.push_back(unset ? shell::Value::Unknown().text : words[at].text);
  }
  if (find.roots.empty()) find.roots.emplace_back(".");

  for (bool negated = false; at < words.size(); ++at) {
    const std::string& word = words[at].text;
    if ((word == "-name" || word == "-iname") && at + 1 < words.size()) {
      ++at;
      if (!negated) find.names.push_back(words[at].text);
    } else if (word == "-prune" && (next_is(1, "-o") || next_is(1, "-or"))) {
      find.names.clear();
      find.narrowed = false;
    } else if (word == "-exec" || word == "-execdir" || word == "-ok" || word == "-okdir") {
      const size_t first = ++at;
      while (at < words.size() && !next_is(0, ";") && !next_is(0, "+")) ++at;
      find.commands.push_back(words.subspan(first, at - first));
    } else {
      find.deletes |= word == "-delete";
      find.narrowed |= !negated && (NarrowsSearch(word) || (word == "-type" && next_is(1, "l")));
    }
    negated = word == "!" || word == "-not";
  }
  return find;
}

shell::Value Lines(const shell::Values& items) {
  shell::Value text;
  for (const shell::Value& item : items) (text += item) += {"\n"};
  return text;
}

}  // namespace

shell::Value CommandJudge::RunForEach(shell::Words words, const shell::Values& items,
                                      std::string_view placeholder) {
  const auto mentions = [&](const Value& word) {
    return !placeholder.empty() && word.text.find(placeholder) != std::string::npos;
  };
  if (std::ranges::none_of(words, mentions)) {
    shell::Values line(words.begin(), words.end());
    line.insert(line.end(), items.begin(), items.end());
    return words.empty() ? Lines(items) : shell_.RunWords(line, {});
  }
  Value output;
  for (const Value& item : items) {
    shell::Values line;
    for (const Value& word : words) {
      Value& filled = line.emplace_back(Value{.origins = word.origins});
      std::string_view rest = word.text;
      for (size_t at = 0; (at = rest.find(placeholder)) != std::string_view::npos;) {
        shell_.Charge(item.text.size() + 1);
        filled.text += rest.substr(0, at);
        filled += item;
        rest.remove_prefix(at + placeholder.size());
      }
      shell_.Charge(word.text.size());
      filled.text += rest;
    }
    output += shell_.RunWords(line, {});
  }
  return output;
}

shell::Value CommandJudge::RunFind(const Arguments& command) {
  FindExpression find = ReadFindExpression(command.words);
  if (find.names.empty()) find.names.emplace_back("*");
  shell::Values found;
  for (const std::string& root : find.roots) {
    for (const std::string& name : find.names) {
      shell_.Charge(sizeof(Value) + root.size() + name.size());
      found.push_back({root + "/" + (name == "*" && find.narrowed ? Value::Unknown().text : name)});
    }
  }
  Value output;
  for (const shell::Words words : find.commands) output += RunForEach(words, found, "{}");
  for (const Value& path : found) {
    if (find.deletes) Remove("remove-tree", path);
  }
  return find.commands.empty() ? Lines(found) : output;
}

shell::Value CommandJudge::RunFd(const Arguments& command) {
  shell::Values found;
  for (const Operand& root : command.operands) {
    if (root.role == Role::kUse) found.push_back({root.value.text + "/" + shell::kUnknown});
  }
  if (found.empty()) found.push_back(Value::Unknown());
  return RunForEach(command.rest, found, "{}");
}

shell::Value CommandJudge::RunXargs(const Arguments& command, const Value& input) {
  std::string placeholder = command.name == "parallel" || command.Has("-i") ? "{}" : "";
  for (const Option& option : command.options) {
    if (option.name == "-I" || option.name == "-J") placeholder = option.value.text;
    if (option.name == "--replace")
      placeholder = option.value.text.empty() ? "{}" : option.value.text;
  }
  const Value list = ReadSources(command, input);
  const bool by_line = !placeholder.empty() || command.Has("-[0d]");
  shell::Values items = shell::SplitValue(list, by_line ? "\n" : " \t\n");
  shell::Values words = command.rest;
  if (command.name == "parallel") {
    const auto colons = std::ranges::find(words, ":::", &Value::text);
    if (colons != words.end()) items.assign(colons + 1, words.end());
    words.erase(colons, words.end());
    words.insert(words.begin(), {"eval"});  // It hands its command to a shell.
  }
  if (items.empty()) items.push_back(Value::Unknown());
  return RunForEach(words, items, placeholder);
}

}  // namespace agentjail::rules
