#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/http/broker/mask.h"
#include "daemon/http/message.h"
#include "policy/network/host_pattern.h"
#include "policy/spec.h"

namespace agentjail {

inline constexpr char kCredentialRule[] = "network/credential";

struct Login {
  std::string user;  // If set, it replaces the user's name in Basic authentication.
  std::string secret;
};

// A secret that stays outside, and the requests in which its placeholder stands for it.
struct Credential {
  enum class Origin { kProvider, kBinding, kGit, kGh, kRegistry };

  Origin origin = Origin::kBinding;
  std::string name;  // For messages and the audit log.
  std::string placeholder;
  Login login;
  std::vector<HostPattern> hosts;
  std::vector<std::string> methods;
  std::vector<std::string> paths;
  std::string header;       // If set, the only header that may carry it.
  std::string scheme;       // Put before a placeholder that stands alone.
  bool plain_http = false;  // The user's own setting sends it unencrypted too.

  // For a secret that a program outside must be asked for. It blocks, and may throw.
  std::function<Login(const Spec&)> fetch;
  std::chrono::steady_clock::time_point stale_at;
  std::string problem;  // Why `fetch` gave nothing.
};

// The same at every launch, since agents remember which keys the user approved. It keeps the
// prefix of `secret` by which clients tell kinds of token apart, and nothing else of it.
std::string MakePlaceholder(std::string_view name, std::string_view secret = {});

// Where a request goes. With `tls`, the server's certificate has been verified.
struct Peer {
  std::string host;
  uint16_t port = 0;
  bool tls = false;
};

struct Swap {
  std::vector<std::string> names;  // Of the credentials that were put in.
  Mask mask;                       // Hides them, should the server repeat them.
  std::optional<Refusal> refusal;
};

bool IsFor(const Credential& credential, const Peer& peer);

// Replaces the placeholders in the request's headers that belong to `peer`.
Swap SwapCredentials(const std::vector<Credential>& credentials, const Policy& policy,
                     const Peer& peer, Head& request);

}  // namespace agentjail
