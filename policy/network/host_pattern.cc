#include "policy/network/host_pattern.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "policy/network/address.h"

namespace agentjail {
namespace {

constexpr size_t kMaxName = 253;
constexpr size_t kMaxLabel = 63;
constexpr auto kNowhere = std::string_view::npos;

bool IsLabel(std::string_view label) {
  return !label.empty() && label.size() <= kMaxLabel && label.front() != '-' &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == kNowhere;
}

// Resolvers read "127.1", "2130706433" and "0x7f.1" as addresses.
bool IsNumber(std::string_view label) {
  if (label.starts_with("0x")) return label.find_first_not_of("0123456789abcdef", 2) == kNowhere;
  return label.find_first_not_of("0123456789") == kNowhere;
}

std::string_view Authority(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != kNowhere) url.remove_prefix(scheme + 3);
  url = url.substr(0, url.find_first_of("/?#\\"));
  if (const size_t user = url.rfind('@'); user != kNowhere) url.remove_prefix(user + 1);
  return url;
}

std::string Advice(std::string_view text) {
  if (text == "*") return "to allow every host, set network.outbound: open";
  if (const size_t slash = text.find('/'); Address::Parse(text.substr(0, slash))) {
    return "address ranges are not supported; list each address, or set network.local: true";
  }
  if (const auto meant = TryParseHostPattern(Authority(text))) return "write " + meant->ToString();
  if (const auto meant = TryParseHostPattern("*" + std::string(text)); meant && meant->wildcard) {
    return "write " + meant->ToString();
  }
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte > 0x7f; })) {
    return "write an international name in its xn-- form";
  }
  if (const size_t colon = text.rfind(':');
      colon != kNowhere && TryParseHostPattern(text.substr(0, colon))) {
    return "a port is a number from 1 to 65535";
  }
  if (text.find('*') != kNowhere) return "a wildcard is a whole first label, as in *.example.com";
  return "write a name such as example.com, *.example.com or example.com:8443, or an IP address";
}

}  // namespace

std::optional<std::string> NormalizeHost(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']') && text.find(':') != kNowhere;
  if (const auto address = Address::Parse(bracketed ? text.substr(1, text.size() - 2) : text)) {
    return address->ToString();
  }
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.empty() || text.size() > kMaxName) return std::nullopt;
  std::string name = ToLower(text);
  const auto labels = Split(name, '.');
  if (!std::ranges::all_of(labels, IsLabel) || IsNumber(labels.back())) return std::nullopt;
  return name;
}

std::optional<uint16_t> ParsePort(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  if (error != std::errc() || end != text.data() + text.size() || port == 0) return std::nullopt;
  return port;
}

std::optional<HostPort> ParseHostPort(std::string_view text) {
  if (auto host = NormalizeHost(text)) return HostPort{.host = std::move(*host)};
  const size_t colon = text.rfind(':');
  if (colon == kNowhere) return std::nullopt;
  const std::string_view before = text.substr(0, colon);
  if (before.find(':') != kNowhere && !before.starts_with('[')) return std::nullopt;
  auto host = NormalizeHost(before);
  const auto port = ParsePort(text.substr(colon + 1));
  if (!host || !port) return std::nullopt;
  return HostPort{std::move(*host), port};
}

std::string FormatHostPort(std::string_view host, std::optional<uint16_t> port) {
  std::string text(host);
  if (!port) return text;
  if (host.find(':') != kNowhere) text = "[" + text + "]";
  return text + ":" + std::to_string(*port);
}

std::optional<HostPort> HostOfUrl(std::string_view url) {
  auto target = ParseHostPort(Authority(url));
  if (target && !target->port) {
    const std::string scheme = ToLower(url.substr(0, url.find("://")));
    if (scheme == "http") target->port = 80;
    if (scheme == "https") target->port = 443;
  }
  return target;
}

bool HostPattern::Matches(std::string_view name, std::optional<uint16_t> wanted_port) const {
  if (port && wanted_port && *port != *wanted_port) return false;
  if (!wildcard) return name == host;
  return name.size() > host.size() && name.ends_with(host) &&
         name[name.size() - host.size() - 1] == '.';
}

std::string HostPattern::ToString() const {
  return (wildcard ? "*." : "") + FormatHostPort(host, port);
}

std::optional<HostPattern> TryParseHostPattern(std::string_view text) {
  text = Trim(text);
  const bool wildcard = text.starts_with("*.");
  auto parsed = ParseHostPort(text.substr(wildcard ? 2 : 0));
  if (!parsed || (wildcard && Address::Parse(parsed->host))) return std::nullopt;
  return HostPattern{std::move(parsed->host), wildcard, parsed->port};
}

HostPattern ParseHostPattern(std::string_view text) {
  if (auto pattern = TryParseHostPattern(text)) return std::move(*pattern);
  throw UserError("\"" + Printable(text.substr(0, 300)) +
                  "\" is not a host: " + Advice(Trim(text)));
}

}  // namespace agentjail
