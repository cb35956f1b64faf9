#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/network/address.h"
#include "policy/spec.h"

namespace agentjail {

inline constexpr char kHostListedRule[] = "network/allowlist";
inline constexpr char kHostUnlistedRule[] = "network/unlisted";
inline constexpr char kHostBlockedRule[] = "network/blocked";
inline constexpr char kHostManagedRule[] = "network/managed";
inline constexpr char kOutboundRule[] = "network/outbound";
inline constexpr char kLocalRule[] = "network/local";
inline constexpr char kHostPortRule[] = "network/host-port";
inline constexpr char kLinkLocalRule[] = "network/link-local";
inline constexpr char kMalformedRule[] = "network/malformed";
inline constexpr char kServerNameRule[] = "network/server-name";
inline constexpr char kPortFilterRule[] = "network/port-filter";

struct HostVerdict {
  bool allowed = false;
  std::string rule;
  std::string source;  // Where the deciding entry was written.
  std::string reason;  // A sentence without its full stop.
  std::string remedy;  // The `agentjailctl allow` line for a refusal; empty if none lifts it.

  // Allowed only by monitor mode; the fields above describe the refusal that it replaces.
  bool monitored = false;

  // What an allowed name may resolve to, beyond what network.local opens.
  bool may_be_public = true;
  bool may_be_lan = false;
  bool may_be_loopback = false;
};

// Whether the sandbox may connect to `host`, a name or an address as anyone wrote it. With no
// port, whether any port is open. A loopback host means this machine's, not the sandbox's own.
HostVerdict JudgeHost(const Spec& spec, std::string_view host, std::optional<uint16_t> port);

// The same for the provider's base URL that the user had set, which needs no listing.
HostVerdict JudgeChosenHost(const Spec& spec, std::string_view host, uint16_t port);

struct Resolution {
  std::string host;
  uint16_t port = 0;
  Address address;
  bool own_address = false;  // One of this machine's.
};

// Whether a host that got the allowing verdict `named` may be reached where it resolved to.
HostVerdict JudgeAddress(const Spec& spec, const HostVerdict& named, const Resolution& resolution);

// Whether a TLS connection to the allowed, normalised `host` may ask for `server_name`.
HostVerdict JudgeServerName(const Spec& spec, const std::string& host, uint16_t port,
                            const std::string& server_name);

// The ports of this machine's loopback that are granted one by one, in order.
std::vector<uint16_t> GrantedHostPorts(const Spec& spec);

// The default allowlist, less what depends on the launch.
const std::vector<std::string>& BuiltInHosts();

// Whether Spec::registry_hosts can change any verdict.
bool UsesRegistryHosts(const Spec& spec);

// "localhost", a name beneath it, or a loopback address. `host` is normalised.
bool IsLoopbackHost(std::string_view host);

}  // namespace agentjail
