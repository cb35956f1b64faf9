#pragma once

#include <string>
#include <string_view>

#include "policy/config/layer.h"

namespace agentjail {

// Where macOS keeps what an MDM profile sets for the preference domain `agentjail`; empty
// elsewhere.
#ifdef __APPLE__
inline constexpr std::string_view kManagedPreferences =
    "/Library/Managed Preferences/agentjail.plist";
#else
inline constexpr std::string_view kManagedPreferences;
#endif

// A managed layer from a property list, XML or binary. An entry is a section, as in YAML, or a
// dotted key, whose value may be a string. Throws UserError.
PolicyLayer ParsePreferences(std::string_view bytes, const std::string& name);

}  // namespace agentjail
