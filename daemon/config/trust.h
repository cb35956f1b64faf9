#pragma once

#include <map>
#include <string>
#include <string_view>

namespace agentjail {

// The project policy files that the user has reviewed: path to SHA-256, in hex.
using TrustRecords = std::map<std::string, std::string>;

std::string TrustFile(std::string_view home);
std::string ContentHash(std::string_view bytes);

// Throws UserError if the text is damaged or from a newer version.
TrustRecords ParseTrustRecords(std::string_view text, const std::string& name);
TrustRecords ReadTrustRecords(std::string_view home);
void WriteTrustRecords(std::string_view home, const TrustRecords& records);

}  // namespace agentjail
