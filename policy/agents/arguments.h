#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// An agent's own command line. Nothing after `--` is an option.
namespace agentjail::agents {

using Arguments = std::vector<std::string>;
using Spellings = std::initializer_list<std::string_view>;

bool HasFlag(const Arguments& argv, std::string_view flag);
void RemoveFlag(Arguments& argv, std::string_view flag);

// Removes each `--name VALUE`, `--name=VALUE`, `-n VALUE` or `-nVALUE`, and returns the values.
Arguments TakeOption(Arguments& argv, Spellings names);
Arguments OptionValues(Arguments argv, Spellings names);

// Inserts `options` after the program's name.
void PrependOptions(Arguments& argv, const Arguments& options);

}  // namespace agentjail::agents
