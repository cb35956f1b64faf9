#pragma once

#include <string_view>

namespace agentjail {

// Whether a variable, flag or setting of this name holds a secret. It goes by whole words, so
// GIT_AUTHOR_NAME, MAX_THINKING_TOKENS and --password-file do not.
bool NamesSecret(std::string_view name);

// Whether `value` is a switch or a path, which is no secret under any name.
bool IsHarmlessValue(std::string_view value);

}  // namespace agentjail
