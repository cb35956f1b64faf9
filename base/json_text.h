#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// Settings files in JSON, which people also edit: comments, trailing commas and a BOM are
// accepted, and an edit leaves every other byte as it was.
namespace agentjail {

using KeyPath = std::vector<std::string>;

inline constexpr size_t kMaxSettingsBytes = size_t{64} << 20;
inline constexpr size_t kMaxSettingsDepth = 100;

// An empty text is an empty object. Throws UserError, naming `file`, unless it is an object.
nlohmann::json ParseJsonSettings(std::string_view text, std::string_view file);

// Null if there is no such member.
const nlohmann::json& MemberAt(const nlohmann::json& root, const KeyPath& path);

// These take a text that parses. The first two make the objects that are missing on the way, and
// throw UserError if something else stands there.
void SetJsonMember(std::string& text, const KeyPath& path, const nlohmann::json& value);
void AppendJsonItem(std::string& text, const KeyPath& list, const nlohmann::json& item);
void RemoveJsonMember(std::string& text, const KeyPath& path);
void RemoveJsonItem(std::string& text, const KeyPath& list, size_t index);

}  // namespace agentjail
