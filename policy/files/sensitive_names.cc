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

const std::vector<std::string>& HarmlessNamePatterns() {
  static const std::vector<std::string> kPatterns = {".env*example", ".env*sample", ".env*template",
                                                     ".env*.dist", ".env*.defaults"};
  return kPatterns;
}

bool IsSensitiveName(std::string_view name) {
  const auto fits = [&](const std::string& pattern) { return GlobMatch(pattern, name); };
  return std::ranges::any_of(SensitiveNamePatterns(), fits) &&
         std::ranges::none_of(HarmlessNamePatterns(), fits);
}

}  // namespace agentjail
