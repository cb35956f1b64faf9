#pragma once

#include "policy/rules/findings.h"
#include "policy/shell/interpreter.h"

namespace agentjail::rules {

// The interpreter's world: works out what each program does, and reports it.
class CommandJudge : public shell::World {
 public:
  using Value = shell::Value;

  CommandJudge(Findings& findings, const std::string& directory)
      : findings_(findings), shell_(*this, findings.spec().home, directory) {}

  // Throws shell::LimitExceeded.
  void Run(const shell::Script& script, size_t size) { shell_.Run(script, size); }

  Value RunProgram(shell::Words words, const Value& input) override;
  Value ReadFile(const Value& path) override;
  void WriteFile(const Value& path, const Value& content, bool append) override;
  std::optional<Value> Inherited(std::string_view variable) override;
  void Notice(Hazard hazard, const Value& detail) override;

 private:
  // command_judge.cc
  void Report(std::string_view action, std::string_view subject);
  void CheckBlockedCommands(const Arguments& command, const std::string& line);
  Value Perform(const Arguments& command, const Value& input);
  Value RunRest(const Arguments& command, const Value& input);
  std::optional<Value> RunOwnCode(const Arguments& command, const Value& input);
  Value RunCode(Language language, const Value& code, const Value& input);
  std::optional<Value> RunWrittenFile(shell::Words words, const Value& input);
  void Send(const Value& data);

  // file_effects.cc
  std::string Absolute(std::string_view path) const;
  std::string ThroughNewLink(std::string path, bool follow_last) const;
  Location Touch(std::string_view action, std::string_view path);
  Value Read(std::string_view action, const Value& path, const Value& input);
  Value ReadForm(const Value& field, const Value& input);
  void Remove(std::string_view action, const Value& path);
  void Discard(const std::string& pathspec);
  void Copy(const Arguments& command, const Value& target, Role role);
  Value ReadSources(const Arguments& command, const Value& input);
  void ChangeFiles(const Arguments& command, const Value& content);

  // models.cc
  Value RunModel(const Arguments& command, const Value& input);
  Value RunDownloader(const Arguments& command, const Value& input);
  Value RunDd(const Arguments& command, const Value& input);
  Value RunTar(const Arguments& command, const Value& input);
  void RunKill(const Arguments& command);
  void RunGitPush(const Arguments& command);

  // fan_out.cc
  Value RunFind(const Arguments& command);
  Value RunFd(const Arguments& command);
  Value RunXargs(const Arguments& command, const Value& input);
  Value RunForEach(shell::Words words, const shell::Values& items, std::string_view placeholder);

  Findings& findings_;
  shell::Interpreter shell_;
  std::map<std::string, Value> written_;  // What the script has put in each file so far.
  std::map<std::string, std::string, std::less<>> links_;  // Its new links to absolute paths.
  const Arguments* command_ = nullptr;
  bool in_container_ = false;
  std::string pipeline_;  // The commands that feed this one, for `commands.extra_block`.
};

inline bool NamesInput(std::string_view path) {
  return path == "-" || path == "/dev/stdin" || path == "/dev/fd/0" || path == "/proc/self/fd/0";
}

// Calls `visit(role, value)` for each option and operand.
template <typename Visit>
void ForEachArgument(const Arguments& command, Visit visit) {
  for (const Option& option : command.options) visit(option.role, option.value);
  for (const Operand& operand : command.operands) visit(operand.role, operand.value);
}

}  // namespace agentjail::rules
