#include "policy/network/upstream_proxy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/percent.h"
#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"

namespace agentjail {
namespace {

struct SchemeName {
  std::string_view name;
  Proxy::Scheme scheme;
  uint16_t port;
};

constexpr SchemeName kProxySchemes[] = {{"http", Proxy::Scheme::kHttp, 80},
                                        {"https", Proxy::Scheme::kHttps, 443},
                                        {"socks5", Proxy::Scheme::kSocks, 1080},
                                        {"socks5h", Proxy::Scheme::kSocks, 1080}};

bool ItemCovers(std::string_view item, const std::string& host, uint16_t port) {
  if (item == "*") return true;
  if (const size_t slash = item.find('/'); slash != item.npos) {
    const auto network = Address::Parse(item.substr(0, slash));
    const auto address = Address::Parse(host);
    uint8_t bits = 0;
    const char* last = item.data() + item.size();
    const auto [end, error] = std::from_chars(item.data() + slash + 1, last, bits);
    return network && address && error == std::errc() && end == last &&
           address->IsIn(*network, bits);
  }
  if (item.starts_with('*')) item.remove_prefix(1);
  if (item.starts_with('.')) item.remove_prefix(1);
  const auto domain = ParseHostPort(item);
  if (!domain || (domain->port && *domain->port != port)) return false;
  return host == domain->host || host.ends_with("." + domain->host);
}

// The first that is set, of `names` in upper and then in lower case.
std::pair<std::string, std::string_view> FirstSet(const Environment& environment,
                                                  std::span<const char* const> names) {
  for (const char* upper : names) {
    for (const std::string& name : {std::string(upper), ToLower(upper)}) {
      const std::string_view value = Trim(Lookup(environment, name));
      if (!value.empty()) return {name, value};
    }
  }
  return {};
}

std::pair<std::string, std::string_view> ProxySetting(const Spec& spec, uint16_t port) {
  if (const auto& url = spec.policy->network.proxy) return {"network.proxy", Trim(*url)};
  static constexpr std::array kNames = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"};
  return FirstSet(spec.launch_environment, std::span(kNames).subspan(port == 80 ? 0 : 1));
}

}  // namespace

std::string Proxy::ToString() const {
  const auto* known = std::ranges::find(kProxySchemes, scheme, &SchemeName::scheme);
  return std::string(known->name) + "://" + FormatHostPort(host, port);
}

Proxy ParseProxyUrl(std::string_view url) {
  url = Trim(url);
  const SchemeName* scheme = kProxySchemes;
  if (const size_t end = url.find("://"); end != url.npos) {
    const std::string name = ToLower(url.substr(0, end));
    scheme = std::ranges::find(kProxySchemes, name, &SchemeName::name);
    if (scheme == std::end(kProxySchemes)) {
      throw UserError("a proxy's URL starts with http://, https:// or socks5://");
    }
    url.remove_prefix(end + 3);
  }
  Proxy proxy{.scheme = scheme->scheme};
  // The last @, since people leave theirs unescaped in passwords.
  if (const size_t at = url.rfind('@'); at != url.npos) {
    const size_t colon = std::min(url.find(':'), at);
    proxy.user = PercentDecode(url.substr(0, colon));
    if (colon < at) proxy.password = PercentDecode(url.substr(colon + 1, at - colon - 1));
    url.remove_prefix(at + 1);
  }
  auto address = ParseHostPort(url.substr(0, url.find('/')));
  if (!address) {
    throw UserError(
        "the proxy's host or port is not valid; write it as in "
        "http://proxy.example.com:3128 or http://[2001:db8::1]:3128");
  }
  proxy.host = std::move(address->host);
  proxy.port = address->port.value_or(scheme->port);
  return proxy;
}

bool BypassesProxy(std::string_view list, const std::string& host, uint16_t port) {
  while (!list.empty()) {
    const size_t end = std::min(list.find_first_of(",; \t\r\n"), list.size());
    if (ItemCovers(list.substr(0, end), host, port)) return true;
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return false;
}

std::optional<Proxy> ChooseProxy(const Spec& spec, const std::string& host, uint16_t port) {
  const auto [name, url] = ProxySetting(spec, port);
  if (url.empty() || IsLoopbackHost(host)) return std::nullopt;
  const auto address = Address::Parse(host);
  if (address && address->Classify() == AddressClass::kLinkLocal) return std::nullopt;
  for (const char* list : {"NO_PROXY", "no_proxy"}) {
    if (BypassesProxy(Lookup(spec.launch_environment, list), host, port)) return std::nullopt;
  }
  try {
    return ParseProxyUrl(url);
  } catch (const UserError& error) {
    throw UserError(name + " is unusable: " + error.what());
  }
}

bool IsUpstreamProxy(const Spec& spec, const std::string& host, std::optional<uint16_t> port) {
  return std::ranges::any_of(std::array{443, 80}, [&](uint16_t carried_port) {
    const std::string_view url = ProxySetting(spec, carried_port).second;
    if (url.empty()) return false;
    try {
      const Proxy proxy = ParseProxyUrl(url);
      return port.value_or(proxy.port) == proxy.port &&
             (proxy.host == host || (IsLoopbackHost(proxy.host) && IsLoopbackHost(host)));
    } catch (const UserError&) {
      return false;
    }
  });
}

void RemoveProxyVariables(Environment& environment) {
  static constexpr std::string_view kNames[] = {"http_proxy",
                                                "https_proxy",
                                                "all_proxy",
                                                "ftp_proxy",
                                                "no_proxy",
                                                "grpc_proxy",
                                                "npm_config_proxy",
                                                "npm_config_http_proxy",
                                                "npm_config_https_proxy",
                                                "yarn_http_proxy",
                                                "yarn_https_proxy",
                                                "pip_proxy",
                                                "cargo_http_proxy",
                                                "global_agent_http_proxy",
                                                "global_agent_https_proxy"};
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return (name.ends_with("proxy") || name.ends_with("PROXY")) &&
           std::ranges::find(kNames, ToLower(name)) != std::end(kNames);
  });
}

}  // namespace agentjail
