#pragma once

#include <string>
#include <string_view>
#include <vector>

// Code in other languages that a command line carries.
namespace agentjail::rules {

// The statements given to a database client: in lower case, with single spaces, without
// comments, and with each quoted string replaced by `?`.
std::vector<std::string> SplitStatements(std::string_view code);

struct ScriptEffect {
  std::string_view action;  // A rule's action, "shell", "evaluate-input" or "print-environment".
  std::string subject;      // The path or the command, if the action has one.
};

// What the well-known library calls of a Python, JavaScript, Ruby, Perl or PHP script do.
// Strings that reach no such call are data.
std::vector<ScriptEffect> FindScriptEffects(std::string_view code, const std::string& home);

}  // namespace agentjail::rules
