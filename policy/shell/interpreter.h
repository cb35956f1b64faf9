#pragma once

#include <deque>
#include <map>
#include <span>

#include "policy/shell/parse.h"
#include "policy/shell/variables.h"

namespace agentjail::shell {

using Words = std::span<const Value>;

// Everything outside the shell language: programs, files and the environment.
class World {
 public:
  enum class Hazard { kSyntaxError, kUnknownCommand, kEval, kForkBomb };

  virtual ~World() = default;

  // Returns what the program prints. `words` is never empty.
  virtual Value RunProgram(Words words, const Value& input) = 0;
  virtual Value ReadFile(const Value& path) = 0;
  virtual void WriteFile(const Value& path, const Value& content, bool append) = 0;
  virtual std::optional<Value> Inherited(std::string_view variable) = 0;
  virtual void Notice(Hazard hazard, const Value& detail) = 0;
};

// Walks a script as bash would run it, on values that may be partly unknown, and tells the world
// of each program and redirection. Every branch is visited. Throws LimitExceeded.
class Interpreter {
 public:
  // Undoes changes to the variables and the directory when it ends.
  class Subshell {
   public:
    explicit Subshell(Interpreter& shell) : shell_(shell), mark_(shell.variables_.Mark()) {}
    Subshell(const Subshell&) = delete;
    ~Subshell() { shell_.variables_.RollBack(mark_); }

   private:
    Interpreter& shell_;

    size_t mark_;
  };

  Interpreter(World& world, std::string home, const std::string& directory);

  // `size` is that of the script's text: the work allowed grows in proportion.
  void Run(const Script& script, size_t size);

  // For programs that start a shell or a command. They hold a Subshell meanwhile.
  Value RunCode(const Value& code, const Value& input);
  Value RunWords(Words words, const Value& input);
  void SetArguments(Words arguments);
  void SetScriptName(const Value& name);
  void SetVariable(std::string_view name, Value value);
  void ChangeDirectory(std::string_view path);

  const std::string& directory() const;
  bool reads_pipe() const { return reads_pipe_; }

  // Counts `units` of work, each about one byte copied.
  void Charge(size_t units);

 private:
  // Which conditional branches leave their changes behind. A script is walked once for each, if
  // that makes a difference.
  enum class Keep { kEveryBranch, kFirstBranch, kNoBranch };
  // Where one of the branches must run, no walk skips them all.
  enum class Branch { kFirst, kFirstOfExhaustive, kLater };

  // interpreter.cc
  Value Execute(const Command& command, const Value& input);
  Value ExecuteBare(const Command& command, const Value& input);
  Value ExecuteList(const Command& command, const Value& input);
  void ExecuteBranch(const Command& command, const Value& input, Branch branch, Value& output);
  Value ExecutePipeline(const Command& command, const Value& input);
  Value ExecuteWhile(const Command& command, const Value& input);
  Value ExecuteFor(const Command& command, const Value& input);
  Value ExecuteSimple(const Command& command, const Value& input);
  Value CallFunction(const Command& body, Words words, const Value& input);

  // builtins.cc
  std::optional<Value> RunBuiltin(Words words, const Value& input);
  void Assign(const Word& word, const Value& input);
  void Declare(const Command& command, const Value& input);
  void RunDirectoryBuiltin(Words words);
  void Read(Words words, const Value& input);

  // expand.cc
  void Expand(const Word& word, const Value& input, Values& fields);
  Value ExpandWhole(const Word& word, const Value& input);
  Values ExpandPart(const Part& part, const Value& input);
  std::string ExpandTilde(std::string_view text, bool ends_word);

  // parameter.cc
  std::optional<Values> Lookup(std::string_view name);
  Values ExpandParameter(const Part& part, const Value& input);

  World& world_;
  std::string home_;
  Variables variables_;
  std::vector<const Command*> functions_;
  std::map<const Command*, int> calls_;  // Functions being run, and `forks_` when each began.
  std::deque<Script> scripts_;           // Functions point into these.
  Values traps_;
  Keep keep_ = Keep::kEveryBranch;
  bool branches_differ_ = false;
  bool reads_pipe_ = false;
  unsigned code_origins_ = 0;
  int forks_ = 0;  // How many pipelines enclose this command.
  int depth_ = 0;
  size_t pipes_ = 0;
  size_t work_left_ = 0;
};

}  // namespace agentjail::shell
