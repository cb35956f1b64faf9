#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "policy/config/layer.h"

namespace agentjail {

// The `policy_server` section of a managed file.
struct PolicyServer {
  std::string url;         // The signature is at the same URL with ".sig" after its path.
  std::string public_key;  // Base64.
  std::string ca_file;
  std::string proxy;  // The same file's `network.proxy`.
  int refresh_seconds = 3600;
  bool optional = false;

  bool operator==(const PolicyServer&) const = default;
};

struct SignedPolicy {
  std::string text;
  std::string signature;  // Raw, or base64.
};

// All of these throw UserError.

// Nothing if the layer names no server.
std::optional<PolicyServer> PolicyServerOf(const PolicyLayer& layer);

// Checks the signature, then parses.
PolicyLayer OpenSignedPolicy(const PolicyServer& server, const SignedPolicy& policy);

// The last good copy is kept with its signature, and checked again whenever it is read.
std::string CopyPath(std::string_view home, const PolicyServer& server);
std::string EncodeCopy(const SignedPolicy& policy);
SignedPolicy DecodeCopy(std::string_view bytes);
inline constexpr size_t kMaxCopyBytes = 2 << 20;

}  // namespace agentjail
