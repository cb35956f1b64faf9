#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policy/spec.h"

namespace agentjail {

// A proxy between this machine and the internet.
struct Proxy {
  enum class Scheme { kHttp, kHttps, kSocks };
  Scheme scheme = Scheme::kHttp;
  std::string host;  // Normalised.
  uint16_t port = 0;
  std::string user;  // Both are decoded.
  std::string password;

  // Without the credentials.
  std::string ToString() const;
};

// Takes [SCHEME://][USER[:PASSWORD]@]HOST[:PORT]. Throws UserError, which never quotes `url`.
Proxy ParseProxyUrl(std::string_view url);

// Whether a NO_PROXY list covers the normalised `host`. An item is `*`, a domain (with the names
// beneath it), an address or a CIDR range, and may have a port.
bool BypassesProxy(std::string_view list, const std::string& host, uint16_t port);

// The proxy that leads to `host`, if any: network.proxy, or else what the launch's variables name.
// Throws UserError if that setting is unusable, so that nothing goes around the proxy.
std::optional<Proxy> ChooseProxy(const Spec& spec, const std::string& host, uint16_t port);

// Whether the normalised `host` is that of a proxy that ChooseProxy may choose. With no `port`,
// on any port.
bool IsUpstreamProxy(const Spec& spec, const std::string& host, std::optional<uint16_t> port);

// Removes the variables that ChooseProxy reads, and their like for single tools.
void RemoveProxyVariables(Environment& environment);

}  // namespace agentjail
