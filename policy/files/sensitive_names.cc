#include "policy/files/sensitive_names.h"

#include <algorithm>

#include "base/text.h"

namespace agentjail {

const std::vector<std::string>& SensitiveNamePatterns() {
  static const std::vector<std::string> kPatterns = {
      ".env",         ".env[._-]*",   ".envrc",      ".netrc",       "*.pem",    "*.key",
      "*.p12",        "*.pfx",        "*.jks",       "*.keystore",   "id_rsa",   "id_dsa",
      "id_ecdsa",     "id_ed25519",   "credentials", ".credentials", ".secrets", "credentials.json",
      "secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml"};
  return kPatterns;
}

bool IsSensitiveName(std::string_view name) {
  for (const std::string_view mark : {"example", "sample", "template", ".dist", ".defaults"}) {
    if (name.starts_with(".env") && name.ends_with(mark)) return false;
  }
  return std::ranges::any_of(SensitiveNamePatterns(),
                             [&](const std::string& pattern) { return GlobMatch(pattern, name); });
}

}  // namespace agentjail
