#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "policy/rules/pattern.h"
#include "policy/shell/value.h"

namespace agentjail::rules {

// What a program does with an operand, or with an option's value. See docs/rules.md.
enum class Role {
  kFlag,  // An option without a value.
  kValue,
  kText,
  kUse,
  kRead,
  kReadTree,
  kWrite,
  kAlter,
  kMove,
  kRemove,
  kRemoveTree,
  kDiscard,
  kTarget,
  kMirror,
  kDirectory,
  kForm,
  kMount,
  kCode,
  kScript,
  kShell,
  // Each of the rest takes all the words that remain.
  kModule,
  kArguments,
  kCommand,
  kContainedCommand,
  kShellWords,
};

inline bool TakesTheRest(Role role) { return role >= Role::kModule; }

enum class Language { kNone, kShell, kScript, kQuery };
enum class Output { kUnknown, kNothing, kInput, kSelection, kOperands, kDownload, kEnvironment };

// The roles of a program's operands, in order. One of them may repeat.
struct Signature {
  CommandPattern when;
  std::vector<Role> roles = {Role::kUse};
  size_t repeated = 0;  // roles.size() if none does.
};

struct Program {
  std::map<std::string, Role, std::less<>> options;
  std::vector<Signature> signatures = {{}};  // The first that applies; the last always does.
  bool built_in = true;
  std::string default_operand;
  std::string model;  // Built-in code, for what roles cannot say.
  Language language = Language::kNone;
  Output prints = Output::kUnknown;
  bool sends = false;  // Its input leaves the machine.
  bool single_dash = false;
  bool plus_options = false;
  bool abbreviates = false;
};

// By name, or by name and subcommands: "git", "git push".
using Programs = std::map<std::string, Program, std::less<>>;

struct Option {
  std::string name;
  shell::Value value;
  Role role = Role::kFlag;
  size_t word = 0;  // The index of the word that holds the value.
};

struct Operand {
  shell::Value value;
  Role role = Role::kValue;
  size_t word = 0;
  bool may_be_value = false;  // It follows an option that the model does not know.
};

// A command's words, as its program reads them.
struct Arguments {
  std::string name;
  const Program* program = nullptr;  // The deepest subcommand's; never null once parsed.
  std::span<const shell::Value> words;
  std::vector<Option> options;
  std::vector<Operand> operands;  // With the subcommands.
  size_t subcommands = 0;
  Role rest_role = Role::kArguments;
  shell::Values rest;
  bool abbreviates = false;
  // Each of a command's paths is held against the same patterns.
  mutable std::map<const CommandPattern*, bool> matched;

  // `pattern` is a glob for an option's name, perhaps with "=" and one for its value.
  const Option* Find(std::string_view pattern) const;
  bool Has(std::string_view pattern) const { return Find(pattern) != nullptr; }
  std::span<const Operand> OwnOperands() const { return std::span(operands).subspan(subcommands); }
};

Arguments ParseArguments(const Programs& programs, std::span<const shell::Value> words);

}  // namespace agentjail::rules
