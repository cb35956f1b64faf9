#pragma once

#include <string>
#include <string_view>

namespace agentjail {

// 32 bytes.
std::string Sha256Digest(std::string_view data);

// Adds a field to a text that is to be hashed, so that no two lists of fields give one text.
inline void AppendField(std::string& text, std::string_view field) {
  text.append(std::to_string(field.size())).append(":").append(field);
}

}  // namespace agentjail
