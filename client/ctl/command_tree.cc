#include "client/ctl/command_tree.h"

#include "base/text.h"
#include "client/ctl/terminal.h"

namespace agentjail::ctl {
namespace {

constexpr int kUsageStatus = 2;

// The index of the first argument from `at` on that is not a flag of `command`, or a flag's value.
size_t SkipFlags(const CLI::App& command, const std::vector<std::string>& arguments, size_t at) {
  while (at < arguments.size() && arguments[at].starts_with('-')) {
    const size_t equals = arguments[at].find('=');
    const CLI::Option* flag = command.get_option_no_throw(arguments[at].substr(0, equals));
    if (flag == nullptr) break;
    at += flag->get_expected_min() > 0 && equals == std::string::npos ? 2 : 1;
  }
  return std::min(at, arguments.size());
}

// CLI11 takes an argument such as `[id]` for a list, unless something follows the bracket.
constexpr char kNotAList = '\x1f';

void DropMarks(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    option->transform([](std::string value) {
      if (value.starts_with('[') && value.ends_with(kNotAList)) value.pop_back();
      return value;
    });
  }
  for (CLI::App* child : command.get_subcommands({})) DropMarks(*child);
}

void KeepBrackets(CLI::App& root, std::vector<std::string>& arguments) {
  bool marked = false;
  for (std::string& argument : arguments) {
    if (!argument.starts_with('[') || !argument.ends_with(']')) continue;
    argument += kNotAList;
    marked = true;
  }
  if (marked) DropMarks(root);
}

}  // namespace

CommandTree::CommandTree(bool& json) : json_(json) { AddCommonFlags(root_); }

void CommandTree::AddCommonFlags(CLI::App& command) {
  command.require_subcommand(0, 1);
  command.add_flag("--json", json_, "Print JSON");
  command.add_flag_callback("--no-color", DisableColour, "Never use colour");
}

CLI::App& CommandTree::Command(CLI::App& parent, const char* name, const char* help,
                               Action action) {
  CLI::App& command = *parent.add_subcommand(name, help);
  AddCommonFlags(command);
  actions_[&command] = std::move(action);
  return command;
}

CLI::App& CommandTree::Group(const char* name, const char* help) {
  CLI::App& group = *root_.add_subcommand(name, help);
  AddCommonFlags(group);
  groups_.insert(&group);
  return group;
}

void CommandTree::EndWithShellCommand(CLI::App& command, std::vector<std::string>& words) {
  command.add_option("COMMAND")->description("One quoted command line, or its words");
  shell_commands_[&command] = &words;
}

// CLI11 must not see the words: it would take their flags for ours, and `[ a ]` for a list.
void CommandTree::TakeShellCommand(std::vector<std::string>& arguments) {
  CLI::App* command = &root_;
  size_t at = SkipFlags(root_, arguments, 0);
  while (at < arguments.size() && groups_.contains(command)) {
    const auto named =
        command->get_subcommands([&](CLI::App* each) { return each->check_name(arguments[at]); });
    if (named.empty()) return;
    command = named[0];
    at = SkipFlags(*command, arguments, at + 1);
  }
  if (at == arguments.size() || !shell_commands_.contains(command)) return;
  const bool marked = arguments[at] == "--";
  if (!marked && arguments[at].starts_with('-')) return;
  const bool our_flags_follow =
      !marked && SkipFlags(*command, arguments, at + 1) == arguments.size();
  const auto first = arguments.begin() + static_cast<long>(at);
  const auto last = our_flags_follow ? first + 1 : arguments.end();
  shell_commands_[command]->assign(marked ? first + 1 : first, last);
  arguments.erase(first, last);
}

int CommandTree::Run(std::vector<std::string> arguments) {
  if (arguments.empty() || arguments[0] == "help") {
    if (!arguments.empty()) arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  TakeShellCommand(arguments);
  KeepBrackets(root_, arguments);
  const auto is_first = [&](CLI::App* command) { return command->check_name(arguments[0]); };
  if (!arguments[0].starts_with('-') && root_.get_subcommands(is_first).empty()) {
    return Usage("there is no command " + arguments[0] +
                 " (to launch: agentjail claude, codex, copilot or gemini, or agentjail run -- " +
                 arguments[0] + ")");
  }
  std::ranges::reverse(arguments);
  try {
    root_.parse(arguments);
  } catch (const CLI::ParseError& error) {
    const bool is_usage =
        error.get_exit_code() >= static_cast<int>(CLI::ExitCodes::IncorrectConstruction);
    return is_usage ? Usage(error.what()) : root_.exit(error);
  }
  const auto action = actions_.find(Chosen());
  if (action != actions_.end()) return action->second();
  // A command that was added as a callback of the parser has run by now.
  return groups_.contains(Chosen()) ? Usage("a command is missing") : 0;
}

const CLI::App* CommandTree::Chosen() const {
  const CLI::App* command = &root_;
  while (!command->get_subcommands().empty()) command = command->get_subcommands()[0];
  return command;
}

int CommandTree::Usage(const std::string& problem) const {
  std::string path;
  for (const CLI::App* at = Chosen(); at != nullptr; at = at->get_parent()) {
    path.insert(0, at->get_name() + " ");
  }
  std::vector<std::string> choices;
  for (const CLI::App* command : Chosen()->get_subcommands({})) {
    choices.push_back(command->get_name());
  }
  const bool choose = groups_.contains(Chosen());
  Warn(problem + "; " +
       (choose ? "write one of " + Join(choices, ", ") : "see: " + path + "--help"));
  return kUsageStatus;
}

}  // namespace agentjail::ctl
