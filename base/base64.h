#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace agentjail {

std::string EncodeBase64(std::string_view bytes);

// The padding may be missing.
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace agentjail
