#include "policy/network/judge_host.h"

#include <algorithm>

#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

using Outbound = NetworkPolicy::Outbound;

struct Listing {
  HostPattern pattern;
  std::string source;
  bool configured = true;  // By the user or the administrator, rather than by us.
};
using Listings = std::vector<Listing>;

void Add(Listings& listings, std::string_view text, const std::string& source, bool configured) {
  if (auto pattern = TryParseHostPattern(text)) {
    listings.push_back({std::move(*pattern), source, configured});
  }
}

// What the user's settings list, in agentjail's policy or elsewhere.
Listings ConfiguredListings(const Spec& spec) {
  const NetworkPolicy& network = spec.policy->network;
  Listings listings;
  for (const Entry& entry : network.extra_hosts) Add(listings, entry.value, entry.source, true);
  if (network.allowed_hosts) {
    for (const Entry& entry : *network.allowed_hosts)
      Add(listings, entry.value, entry.source, true);
  } else {
    for (const auto& host : spec.registry_hosts) Add(listings, host, "your npm registry", true);
  }
  for (const auto& host : spec.mcp_hosts) Add(listings, host, "your MCP servers", true);
  if (spec.provider.base_url_is_custom && spec.provider.gateway_url.empty()) {
    if (auto base = HostOfUrl(spec.provider.base_url)) {
      listings.push_back({{base->host, false, base->port}, spec.provider.base_url_variable});
    }
  }
  return listings;
}

// An exact entry comes before a wildcard, since it may open more.
std::optional<Listing> FindListing(const Spec& spec, const HostPort& target) {
  Listings listings = ConfiguredListings(spec);
  for (const auto& host : spec.provider.hosts) Add(listings, host, "the agent's provider", false);
  if (!spec.policy->network.allowed_hosts) {
    for (const auto& host : BuiltInHosts()) {
      if (target.host.ends_with(std::string_view(host).substr(1))) {
        Add(listings, host, "built-in", false);
      }
    }
  }
  std::optional<Listing> found;
  for (const Listing& listing : listings) {
    if (!listing.pattern.Matches(target.host, target.port)) continue;
    if (!listing.pattern.wildcard) return listing;
    if (!found) found = listing;
  }
  return found;
}

std::string Name(const HostPort& target) { return FormatHostPort(target.host, target.port); }

std::string AllowHost(const HostPort& target) {
  return "agentjailctl allow host " + ShellQuote(Name(target));
}

HostVerdict Allow(const char* rule, std::string source, std::string reason) {
  return {.allowed = true, .rule = rule, .source = std::move(source), .reason = std::move(reason)};
}

HostVerdict Refuse(const char* rule, std::string reason, std::string remedy = {},
                   std::string source = "built-in") {
  return {.rule = rule,
          .source = std::move(source),
          .reason = std::move(reason),
          .remedy = std::move(remedy)};
}

std::optional<HostVerdict> Blocked(const Spec& spec, const HostPort& target) {
  const auto address = Address::Parse(target.host);
  const std::string unwrapped = address ? address->Unwrapped().ToString() : target.host;
  for (const Entry& entry : spec.policy->network.blocked_hosts) {
    const auto pattern = TryParseHostPattern(entry.value);
    if (!pattern || (pattern->port && !target.port)) continue;
    const bool same_machine = IsLoopbackHost(target.host) && IsLoopbackHost(pattern->host);
    if (pattern->Matches(same_machine ? pattern->host : unwrapped, target.port) ||
        pattern->Matches(target.host, target.port)) {
      return Refuse(kHostBlockedRule,
                    Name(target) + " matches " + pattern->ToString() + " in network.blocked_hosts",
                    {}, entry.source);
    }
  }
  return std::nullopt;
}

std::optional<HostVerdict> AboveCeiling(const Spec& spec, const HostPort& target) {
  const auto matches = [&](const Entry& entry) {
    const auto pattern = TryParseHostPattern(entry.value);
    return pattern && pattern->Matches(target.host, target.port);
  };
  for (const Entries& ceiling : spec.policy->network.managed_hosts) {
    if (std::ranges::any_of(ceiling, matches)) continue;
    return Refuse(kHostManagedRule,
                  Name(target) + " is not among the hosts that your administrator allows", {},
                  ceiling.empty() ? "managed policy" : ceiling.front().source);
  }
  return std::nullopt;
}

std::string SourceOfPortGrant(const Spec& spec, uint16_t port) {
  if (std::ranges::count(spec.policy->network.host_ports, port) == 0) {
    for (const Listing& listing : ConfiguredListings(spec)) {
      if (listing.pattern.port == port && IsLoopbackHost(listing.pattern.host))
        return listing.source;
    }
  }
  return "network.host_ports";
}

HostVerdict JudgeLoopback(const Spec& spec, const std::string& what, std::optional<uint16_t> port) {
  const std::vector<uint16_t> granted = GrantedHostPorts(spec);
  if (port && std::ranges::binary_search(granted, *port)) {
    return Allow(kHostPortRule, SourceOfPortGrant(spec, *port),
                 "port " + std::to_string(*port) + " of this machine is granted");
  }
  if (spec.policy->network.local) return Allow(kLocalRule, "network.local", "network.local is on");
  return Refuse(kHostPortRule,
                what + " is this machine's loopback, where each port needs its own grant",
                "agentjailctl allow port " + (port ? std::to_string(*port) : "PORT"));
}

// Names that no public name server answers for, so that looking one up tells an outsider nothing.
bool IsLocalName(std::string_view name) {
  for (const char* suffix : {".local", ".lan", ".internal", ".home.arpa", ".localdomain"}) {
    if (name.ends_with(suffix)) return true;
  }
  return name.find_first_of(".:") == name.npos;
}

HostVerdict LocalOnly() {
  HostVerdict verdict = Allow(kLocalRule, "network.local", "network.local is on");
  verdict.may_be_public = false;
  return verdict;
}

HostVerdict Unlisted(const Spec& spec, const HostPort& target) {
  // Name the port only where the host itself is listed already.
  const bool other_port = target.port && FindListing(spec, {target.host});
  const HostPort wanted = other_port ? target : HostPort{target.host};
  HostVerdict verdict =
      Refuse(kHostUnlistedRule, Name(wanted) + " is not on the allowlist", AllowHost(wanted));
  verdict.allowed = verdict.monitored = spec.policy->monitor;
  return verdict;
}

HostVerdict JudgeOutbound(const Spec& spec, const HostPort& target,
                          const std::optional<Listing>& listing) {
  const Outbound outbound = spec.policy->network.outbound;
  if (outbound == Outbound::kNone) {
    return Refuse(kOutboundRule,
                  "network.outbound is none; set it to allowlist to reach " + Name(target), {},
                  "network.outbound");
  }
  if (auto refusal = AboveCeiling(spec, target)) return *refusal;
  if (listing) {
    HostVerdict verdict = Allow(kHostListedRule, listing->source,
                                listing->pattern.ToString() + " is on the allowlist");
    verdict.may_be_lan = listing->configured && !listing->pattern.wildcard;
    return verdict;
  }
  if (outbound == Outbound::kOpen) {
    return Allow(kOutboundRule, "network.outbound", "network.outbound is open");
  }
  return Unlisted(spec, target);
}

HostVerdict RefuseLan(const std::string& what, const HostPort& target) {
  return Refuse(kLocalRule,
                what + " is on the local network, which needs an exact entry or network.local",
                AllowHost({target.host}));
}

HostVerdict JudgeLiteral(const Spec& spec, const HostPort& target, const Address& address) {
  const auto listing = FindListing(spec, target);
  const AddressClass kind = address.Classify();
  if (kind == AddressClass::kUnusable) {
    return Refuse(kMalformedRule, target.host + " is not the address of one host");
  }
  if (kind == AddressClass::kLinkLocal && !listing) {
    return Refuse(kLinkLocalRule,
                  target.host + " is a link-local or metadata address, reached only when listed",
                  AllowHost({target.host}));
  }
  const bool local = spec.policy->network.local;
  if (kind != AddressClass::kPublic && local) return LocalOnly();
  if (kind == AddressClass::kLan && !listing) return RefuseLan(target.host, target);
  return JudgeOutbound(spec, target, listing);
}

HostVerdict JudgeName(const Spec& spec, const HostPort& target) {
  const auto listing = FindListing(spec, target);
  HostVerdict verdict = JudgeOutbound(spec, target, listing);
  if (verdict.allowed || !spec.policy->network.local) return verdict;
  const bool exact = listing && listing->configured && !listing->pattern.wildcard;
  return exact || IsLocalName(target.host) ? LocalOnly() : verdict;
}

}  // namespace

HostVerdict JudgeHost(const Spec& spec, std::string_view host, std::optional<uint16_t> port) {
  auto name = NormalizeHost(host);
  if (!name) {
    return Refuse(kMalformedRule, "\"" + Printable(host.substr(0, 300)) + "\" is not a host name");
  }
  const HostPort target{std::move(*name), port};
  if (auto refusal = Blocked(spec, target)) return *refusal;
  if (IsLoopbackHost(target.host)) return JudgeLoopback(spec, Name(target), port);
  if (spec.port_filter && port && *port != 22 && *port != 80 && *port != 443) {
    return Refuse(kPortFilterRule,
                  "--netproxy could not start, so only ports 22, 80 and 443 are open", {},
                  "--netproxy");
  }
  const auto address = Address::Parse(target.host);
  return address ? JudgeLiteral(spec, target, *address) : JudgeName(spec, target);
}

HostVerdict JudgeChosenHost(const Spec& spec, std::string_view host, uint16_t port) {
  auto name = NormalizeHost(host);
  if (!name) return JudgeHost(spec, host, port);
  const HostPort target{std::move(*name), port};
  if (auto refusal = Blocked(spec, target)) return *refusal;
  if (auto refusal = AboveCeiling(spec, target)) return *refusal;
  HostVerdict verdict = Allow(kHostListedRule, spec.provider.base_url_variable,
                              Name(target) + " is the base URL that you set");
  verdict.may_be_public = spec.policy->network.outbound != Outbound::kNone;
  verdict.may_be_lan = verdict.may_be_loopback = true;
  return verdict;
}

HostVerdict JudgeAddress(const Spec& spec, const HostVerdict& named, const Resolution& resolution) {
  const HostPort target{resolution.host, resolution.port};
  const HostPort literal{resolution.address.ToString(), resolution.port};
  if (auto refusal = Blocked(spec, literal)) return *refusal;
  const std::string what =
      target.host == literal.host ? target.host : target.host + " (" + literal.host + ")";
  AddressClass kind = resolution.address.Classify();
  if (kind == AddressClass::kPublic && resolution.own_address) kind = AddressClass::kLan;
  switch (kind) {
    case AddressClass::kPublic:
      if (named.may_be_public) return named;
      if (auto verdict = JudgeOutbound(spec, target, std::nullopt); !verdict.allowed)
        return verdict;
      return named;
    case AddressClass::kLan:
      if (named.may_be_lan || spec.policy->network.local) return named;
      return FindListing(spec, literal) ? named : RefuseLan(what, target);
    case AddressClass::kLoopback: {
      if (named.may_be_loopback) return named;
      const HostVerdict verdict = JudgeLoopback(spec, what, resolution.port);
      return verdict.allowed ? named : verdict;
    }
    case AddressClass::kLinkLocal:
    case AddressClass::kUnusable:
      break;
  }
  const HostVerdict verdict = JudgeLiteral(spec, literal, resolution.address);
  return verdict.allowed ? named : verdict;
}

HostVerdict JudgeServerName(const Spec& spec, const std::string& host, uint16_t port,
                            const std::string& server_name) {
  HostVerdict agreed = Allow(kServerNameRule, "built-in", "the server name agrees");
  if (server_name.empty() || server_name == host) return agreed;
  if (auto refusal = Blocked(spec, {server_name, port})) return *refusal;
  // What is granted by address or port is granted with every site that it serves.
  if (Address::Parse(host) || IsLoopbackHost(host)) return agreed;
  const bool open = spec.policy->network.outbound == Outbound::kOpen;
  if (open && JudgeHost(spec, server_name, port).allowed) return agreed;
  if (auto refusal = AboveCeiling(spec, {server_name, port})) return *refusal;
  HostVerdict verdict = Refuse(kServerNameRule, "a connection to " + Name({host, port}) +
                                                    " asked TLS for another site, " + server_name);
  verdict.allowed = verdict.monitored = spec.policy->monitor;
  return verdict;
}

std::vector<uint16_t> GrantedHostPorts(const Spec& spec) {
  std::vector<uint16_t> ports = spec.policy->network.host_ports;
  for (const Listing& listing : ConfiguredListings(spec)) {
    const HostPattern& pattern = listing.pattern;
    if (pattern.port && IsLoopbackHost(pattern.host) &&
        !AboveCeiling(spec, {pattern.host, pattern.port})) {
      ports.push_back(*pattern.port);
    }
  }
  std::ranges::sort(ports);
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
  return ports;
}

const std::vector<std::string>& BuiltInHosts() {
  static const std::vector<std::string> hosts = {
      // Packages.
      "pypi.org", "files.pythonhosted.org", "crates.io", "static.crates.io", "index.crates.io",
      "proxy.golang.org", "sum.golang.org", "repo1.maven.org", "repo.maven.apache.org",
      "plugins.gradle.org", "rubygems.org", "index.rubygems.org", "deno.land", "cdn.jsdelivr.net",
      "unpkg.com", "esm.sh", "*.huggingface.co",
      // Git.
      "github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
      "objects.githubusercontent.com", "github-releases.githubusercontent.com",
      "release-assets.githubusercontent.com", "ghcr.io", "gitlab.com", "registry.gitlab.com",
      // Documentation.
      "docs.python.org", "docs.rs", "doc.rust-lang.org", "nodejs.org", "go.dev", "pkg.go.dev",
      "developer.mozilla.org", "learn.microsoft.com"};
  return hosts;
}

bool UsesRegistryHosts(const Spec& spec) {
  const NetworkPolicy& network = spec.policy->network;
  return !network.allowed_hosts && network.outbound != Outbound::kNone;
}

bool IsLoopbackHost(std::string_view host) {
  if (host == "localhost" || host.ends_with(".localhost")) return true;
  const auto address = Address::Parse(host);
  return address && address->Classify() == AddressClass::kLoopback;
}

}  // namespace agentjail
