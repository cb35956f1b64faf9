#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace agentjail {

// The one parse of a host: a lower-case name without its final dot, or an address in its
// canonical form without brackets. Nothing for any text that a resolver might read differently.
std::optional<std::string> NormalizeHost(std::string_view text);

// 1 to 65535, in decimal.
std::optional<uint16_t> ParsePort(std::string_view text);

struct HostPort {
  std::string host;  // Normalised.
  std::optional<uint16_t> port;
};

// "name", "name:443", "::1" or "[::1]:443".
std::optional<HostPort> ParseHostPort(std::string_view text);
std::string FormatHostPort(std::string_view host, std::optional<uint16_t> port);

// Where a URL leads. An http or https URL without a port gets its scheme's.
std::optional<HostPort> HostOfUrl(std::string_view url);

// An item of a host list.
struct HostPattern {
  std::string host;              // Normalised, and without the "*.".
  bool wildcard = false;         // Every name beneath `host`, at any depth, but not `host` itself.
  std::optional<uint16_t> port;  // Unset: every port.

  // `name` is normalised. With no `wanted_port`, tells whether any port matches.
  bool Matches(std::string_view name, std::optional<uint16_t> wanted_port = std::nullopt) const;
  std::string ToString() const;
};

std::optional<HostPattern> TryParseHostPattern(std::string_view text);

// Throws UserError, saying what to write instead.
HostPattern ParseHostPattern(std::string_view text);

}  // namespace agentjail
