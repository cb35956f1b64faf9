#pragma once

#include "policy/rules/program.h"
#include "policy/shell/interpreter.h"

// What the programs that only compute text would print.
namespace agentjail::rules {

shell::Value Echo(shell::Words words);
shell::Value Printf(shell::Words words, shell::Interpreter& shell);
shell::Value DecodeBase64(const shell::Value& encoded);
shell::Value TemporaryName(const Arguments& mktemp);

}  // namespace agentjail::rules
