#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

// Globs that every sensitive name matches.
const std::vector<std::string>& SensitiveNamePatterns();

// Globs for the exceptions.
const std::vector<std::string>& HarmlessNamePatterns();

// Whether a file of this name usually holds a secret: `.env` and `*.pem`, but not `.env.example`.
bool IsSensitiveName(std::string_view name);

}  // namespace agentjail
