#pragma once

#include "policy/rules/program.h"
#include "policy/shell/interpreter.h"

// What the programs that only compute text would print.
namespace agentjail::rules {

// By the program's `prints`. `content` is what it took in.
shell::Value Printed(const Arguments& command, const shell::Value& content);

shell::Value Echo(shell::Words words);
shell::Value Printf(shell::Words words, shell::Interpreter& shell);
shell::Value DecodeBase64(const shell::Value& encoded);
// "*" if it lists everyone's or all of a user's.
shell::Value ListProcesses(const Arguments& command);
shell::Value TemporaryName(const Arguments& mktemp);

}  // namespace agentjail::rules
