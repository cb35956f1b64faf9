#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/config/layer.h"

namespace agentjail {

// Where macOS keeps what MDM profiles set for the preference domain `agentjail`: for this user,
// then for the machine. None elsewhere.
std::vector<std::string> ManagedPreferenceFiles();

// A managed layer from a property list, XML or binary. An entry is a section, as in YAML, or a
// dotted key, whose value may be a string. Throws UserError.
PolicyLayer ParsePreferences(std::string_view bytes, const std::string& name);

}  // namespace agentjail
