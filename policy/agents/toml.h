#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/json_text.h"

// TOML, seen as JSON. Dates become strings.
namespace agentjail::agents {

// Throws UserError, naming `file`.
nlohmann::json ParseToml(std::string_view text, std::string_view file);

// A value as it would stand after `key =`.
std::string TomlValue(const nlohmann::json& value);

// Sets a key, or removes it if `value` is null. Comments and order are kept. Throws UserError,
// changing nothing, if the text is laid out so that no local edit has that effect.
void SetTomlKey(std::string& text, const KeyPath& path, const nlohmann::json& value);

}  // namespace agentjail::agents
