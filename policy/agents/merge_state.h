#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "policy/agents/merge.h"

// For an agent's plain state, in which any change may be saved.
namespace agentjail::agents {

// False for what a file holds while it is rewritten in place, or after a power cut.
bool IsCompleteState(std::string_view name, std::string_view text);

// A text with the changes of both the copy and the real file; nothing if they contradict each
// other.
std::optional<std::string> MergeState(std::string_view name, const SettingsVersions& versions);

}  // namespace agentjail::agents
