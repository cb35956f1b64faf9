#pragma once

#include <string>
#include <string_view>

namespace agentjail {

// Replaces each secret with a marker such as "[redacted:github-token]": tokens of well-known
// shapes, credentials in URLs and headers, and values given to a name that says they are secret.
// JSON stays valid, and redacting twice changes nothing.
std::string Redact(std::string_view text);

// Whether a field of this name is stored as "[redacted]". It errs towards yes.
bool IsSecretKey(std::string_view key);

// Whether `text` holds a token of a well-known shape, a private key or a URL with a password.
bool HoldsSecret(std::string_view text);

}  // namespace agentjail
