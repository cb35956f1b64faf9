#include "policy/rules/command_judge.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "policy/rules/inline_code.h"
#include "policy/rules/printing.h"
#include "policy/secrets/names.h"

namespace agentjail::rules {
namespace {

using shell::Value;

Value JoinValues(shell::Words words) {
  Value line;
  for (const Value& word : words) {
    if (&word != words.data()) line.text += ' ';
    line += word;
  }
  return line;
}

bool WrapsCommand(const Arguments& command) {
  return !command.rest.empty() && command.rest_role != Role::kArguments;
}

// The command with its program's bare name. Messages and search patterns are left out on request.
std::string CommandLine(const Arguments& command, bool with_text) {
  std::vector<bool> is_text(command.words.size());
  for (const Option& one : command.options) is_text[one.word] = one.role == Role::kText;
  for (const Operand& one : command.operands) is_text[one.word] = one.role == Role::kText;
  const std::string& program = command.words[0].text;
  std::string line = program.substr(program.rfind('/') + 1);
  // A wrapper's command gets a turn of its own, which knows what in it is text.
  const size_t wrapped = with_text || !WrapsCommand(command) ? 0 : command.rest.size();
  for (size_t i = 1; i + wrapped < command.words.size(); ++i) {
    if (with_text || !is_text[i]) line.append(" ").append(command.words[i].text);
  }
  return line;
}

bool AsksForHelp(const Arguments& command) {
  // BSD's rm takes a late --help for a file, and these models read their words themselves.
  const auto acts_on_file = [](const Operand& operand) {
    return operand.word > 0 && operand.role >= Role::kRead && operand.role <= Role::kMirror;
  };
  static const Choices kOwnSyntax = ReadChoices("echo|printf|find|dd");
  return command.rest.empty() && !MatchesAny(kOwnSyntax, command.program->model) &&
         std::ranges::none_of(command.operands, acts_on_file) &&
         std::ranges::any_of(command.options, [&](const Option& option) {
           return option.name == "--help" || option.name == "-help" ||
                  (option.name == "-h" && command.name == "git") ||
                  (option.name == "--version" && command.words.size() == 2);
         });
}

bool ChecksSyntaxOnly(const Arguments& command) { return command.Has("-n"); }

// The other ways in which a user's pattern may name a command: `python3 manage.py flush` has
// `flush` for an operand and is `manage.py flush` too, and `pip3` is `pip`.
std::vector<Arguments> OtherSpellings(const Arguments& command) {
  std::vector<Arguments> spellings;
  const bool has_arguments = !command.rest.empty() && !WrapsCommand(command);
  if (has_arguments && command.program->built_in) {
    spellings.push_back(ParseArguments({}, command.words));
    spellings.back().name = command.name;
  }
  const std::string& program = command.words[0].text;
  const std::string written = program.substr(program.rfind('/') + 1);
  const std::string stem = written.substr(0, written.find_last_not_of("0123456789.") + 1);
  if (const std::string& other = command.name == written ? stem : written; other != command.name) {
    if (!spellings.empty()) spellings.emplace_back(spellings.front()).name = other;
    spellings.emplace_back(command).name = other;
  }
  const bool runs = command.program->language != Language::kShell || !ChecksSyntaxOnly(command);
  for (const Operand& operand : command.operands) {
    if (operand.role == Role::kScript && operand.word > 0 && runs) {
      spellings.push_back(ParseArguments({}, command.words.subspan(operand.word)));
      break;
    }
  }
  return spellings;
}

}  // namespace

void CommandJudge::Report(std::string_view action, std::string_view subject) {
  findings_.Report({action, subject, command_, nullptr, in_container_});
}

Value CommandJudge::RunProgram(shell::Words words, const Value& input) {
  const Arguments command = ParseArguments(findings_.rules().definitions().programs, words);
  const std::string line = CommandLine(command, true);
  shell_.Charge(line.size());
  CheckBlockedCommands(command, line);
  if (AsksForHelp(command) && !written_.contains(Absolute(words[0].text))) return Value::Unknown();

  const Arguments* outer = std::exchange(command_, &command);
  Report("run", line);
  if (!command.program->built_in) {
    // A user's description of a program must not hide it from the built-in rules.
    const Arguments plain = ParseArguments({}, words);
    findings_.Report({"run", line, &plain, nullptr, in_container_, /*built_in_only=*/true});
  }
  // Users' rules follow the built-in ones.
  if (findings_.rules().definitions().rules.back().info.pack != kBuiltInPack) {
    for (const Arguments& spelling : OtherSpellings(command)) {
      findings_.Report(
          {"run", line, &spelling, nullptr, in_container_, false, /*users_only=*/true});
    }
  }
  std::optional<shell::Interpreter::Subshell> process;
  if (command.program->model != "source") process.emplace(shell_);
  ForEachArgument(command, [&](Role role, const Value& value) {
    if (role != Role::kDirectory) return;
    Touch("use", value.text);
    shell_.ChangeDirectory(value.text);
  });
  std::optional<Value> from_file = RunWrittenFile(words, input);
  Value output = from_file ? std::move(*from_file) : Perform(command, input);
  if (line.find("agentjail") != std::string::npos) output.origins |= shell::kOwnProcess;
  command_ = outer;
  return output;
}

// A pattern may span a pipeline. It may reach into data, but only from the start of a command.
void CommandJudge::CheckBlockedCommands(const Arguments& command, const std::string& line) {
  constexpr size_t kLongestPipeline = 1024;
  const Entries& blocked = findings_.spec().policy->blocked_commands;
  if (blocked.empty()) return;

  const std::string bare = CommandLine(command, false);
  const bool piped = shell_.reads_pipe() && pipeline_.size() < kLongestPipeline;
  const std::string pipeline = piped ? pipeline_ + " | " + bare : bare;
  if (!WrapsCommand(command)) pipeline_ = pipeline;
  const std::string as_written = JoinValues(command.words).text;
  for (const Entry& entry : blocked) {
    const RE2& pattern = findings_.rules().Compiled(entry.value);
    const auto starts = [&](const std::string& text) {
      return pattern.Match(text, 0, text.size(), RE2::ANCHOR_START, nullptr, 0);
    };
    if (starts(line) || starts(as_written) || RE2::PartialMatch(bare, pattern) ||
        RE2::PartialMatch(pipeline, pattern)) {
      Report("blocked-command", entry.value + " (" + entry.source + ")");
    }
  }
}

Value CommandJudge::Perform(const Arguments& command, const Value& input) {
  const Program& program = *command.program;
  if (!program.model.empty() && program.model != "source") return RunModel(command, input);

  const Value content = ReadSources(command, input);
  if (program.sends) Send({{}, content.origins | input.origins});
  std::optional<Value> output = RunOwnCode(command, input);
  if (WrapsCommand(command)) output = RunRest(command, input);
  if (!output) output = Printed(command, content);
  ChangeFiles(command, program.prints == Output::kNothing ? content : *output);
  return std::move(*output);
}

Value CommandJudge::RunRest(const Arguments& command, const Value& input) {
  if (command.rest_role == Role::kShellWords) {
    return shell_.RunCode(JoinValues(command.rest), input);
  }
  shell::Words words = command.rest;
  for (; !words.empty(); words = words.subspan(1)) {
    const std::string& word = words[0].text;
    const size_t length = shell::NameLength(word);
    if (length > 0 && word[length] == '=') {
      shell_.SetVariable(word.substr(0, length), {word.substr(length + 1), words[0].origins});
    } else if (word != "-" && word != "--") {
      break;
    }
  }
  if (words.empty() && command.rest.back().text == "-") Notice(Hazard::kUnknownCommand, input);
  if (words.empty()) return Printed(command, input);
  const bool outer = in_container_;
  in_container_ |= command.rest_role == Role::kContainedCommand;
  Value output = shell_.RunWords(words, input);
  in_container_ = outer;
  return output;
}

// Runs the code that a shell, an interpreter or a database client is given. Nothing if it has none.
std::optional<Value> CommandJudge::RunOwnCode(const Arguments& command, const Value& input) {
  const Language language = command.program->language;
  const bool has_command = WrapsCommand(command);
  if (language == Language::kShell && !has_command) {
    // After `sh -c CODE`, the first word is $0.
    const bool named = command.Has("-c") && !command.rest.empty();
    if (named) shell_.SetScriptName(command.rest[0]);
    shell_.SetArguments(shell::Words(command.rest).subspan(named ? 1 : 0));
  }
  // What a script does with its arguments is as unknown as what a program does with its operands.
  if (language != Language::kNone && !has_command) {
    for (const Value& argument : command.rest) Touch("use", argument.text);
  }
  std::optional<Value> output;
  bool from_input = language != Language::kNone && !has_command;
  ForEachArgument(command, [&](Role role, const Value& value) {
    if (role != Role::kCode && role != Role::kScript && role != Role::kShell) return;
    if (role == Role::kScript && (value.text.starts_with('-') || NamesInput(value.text))) return;
    from_input = false;
    if (role == Role::kScript) shell_.SetScriptName(value);
    // Loading a project's variables shows them to no one.
    const Value code = role == Role::kScript ? Read("use", value, input) : value;
    output = RunCode(role == Role::kShell ? Language::kShell : language, code, input);
  });
  if (!from_input || (language == Language::kShell && ChecksSyntaxOnly(command))) {
    return output;
  }
  if (language == Language::kShell && (input.origins & shell::kDownload) != 0) {
    Report("pipe-download", command.name);
  }
  return RunCode(language, input, {});
}

Value CommandJudge::RunCode(Language language, const Value& code, const Value& input) {
  if (language == Language::kShell) {
    return command_->program->language == Language::kShell && ChecksSyntaxOnly(*command_)
               ? Value{}
               : shell_.RunCode(code, input);
  }
  shell_.Charge(code.text.size());
  if (language == Language::kQuery) {
    for (const std::string& statement : SplitStatements(code.text)) Report("query", statement);
    return Value::Unknown();
  }
  if (code.text.starts_with(shell::kUnknown)) Notice(Hazard::kUnknownCommand, code);
  Value output = Value::Unknown(input.origins);
  for (const ScriptEffect& effect : FindScriptEffects(code.text, findings_.spec().home)) {
    if (effect.action == "shell") {
      const shell::Interpreter::Subshell process(shell_);
      // A guess at a string's meaning is not worth a question about its syntax.
      if (shell::Parse(effect.subject).error.empty()) shell_.RunCode({effect.subject}, {});
    } else if (effect.action == "evaluate-input") {
      Notice(Hazard::kUnknownCommand, input);
    } else if (effect.action == "print-environment") {
      output.origins |= shell::kEnvironment;
    } else if (effect.subject.empty()) {
      Report(effect.action, command_->name);
    } else {
      Touch(effect.action, effect.subject);
    }
  }
  return output;
}

// Runs a program that the same command line wrote or downloaded.
std::optional<Value> CommandJudge::RunWrittenFile(shell::Words words, const Value& input) {
  if (written_.empty() || words[0].text.find_first_of("/.") == std::string::npos)
    return std::nullopt;
  const auto file = written_.find(Absolute(words[0].text));
  if (file == written_.end()) return std::nullopt;
  const Value code = file->second;
  if (code.text.starts_with(shell::kUnknown)) {
    Notice(Hazard::kUnknownCommand, code);
    return std::nullopt;
  }
  const std::string_view first_line = std::string_view(code.text).substr(0, code.text.find('\n'));
  const bool is_shell =
      first_line.starts_with("#!")
          ? first_line.find("sh") != std::string_view::npos
          : words[0].text.find('/') != std::string::npos && !words[0].text.ends_with(".py");
  if (!is_shell) {
    return RunCode(Language::kScript, code, input);
  }
  shell_.SetScriptName(words[0]);
  shell_.SetArguments(words.subspan(1));
  return shell_.RunCode(code, input);
}

void CommandJudge::Send(const Value& data) {
  const std::string_view sender = command_ != nullptr ? std::string_view(command_->name) : "bash";
  if ((data.origins & shell::kEnvironment) != 0) Report("send-environment", sender);
  if ((data.origins & (shell::kSecretFile | shell::kSecretVariable)) != 0)
    Report("send-secret", sender);
}

// Only paths are taken from the environment, so no secret can reach a reason.
std::optional<Value> CommandJudge::Inherited(std::string_view variable) {
  const Spec& spec = findings_.spec();
  const auto names_it = [&](const Entry& entry) { return GlobMatch(entry.value, variable); };
  if (std::ranges::any_of(spec.policy->secrets.env_blocklist, names_it)) {
    return Value::Unknown(shell::kSecretVariable);
  }
  const std::string value(Lookup(spec.launch_environment, variable));
  if ((value.starts_with('/') && !NamesSecret(variable)) || (variable == "USER" && !value.empty()))
    return Value{value};
  if (variable == "TMPDIR") return Value{"/tmp"};
  if (variable == "XDG_CONFIG_HOME") return Value{spec.home + "/.config"};
  if (variable == "CLAUDE_PROJECT_DIR") return Value{spec.project};
  if (variable == "SHELL" || variable == "BASH") return Value{"/bin/bash"};
  if (variable == "USER") return Value{spec.home.substr(spec.home.rfind('/') + 1)};
  return std::nullopt;
}

void CommandJudge::Notice(Hazard hazard, const Value& detail) {
  if (hazard == Hazard::kSyntaxError) return Report("syntax-error", detail.text);
  if (hazard == Hazard::kEval) return Report("eval", detail.text);
  if (hazard == Hazard::kForkBomb) return Report("fork-bomb", detail.text);
  if ((detail.origins & shell::kDownload) != 0) Report("run-download", "");
  if ((detail.origins & shell::kDecoded) != 0) Report("run-decoded", "");
}

}  // namespace agentjail::rules
