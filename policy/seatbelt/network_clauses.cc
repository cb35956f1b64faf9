#include <algorithm>
#include <set>

#include "base/path.h"
#include "policy/seatbelt/writer.h"

namespace agentjail::seatbelt {
namespace {

// It answers for any name, which makes it a way out.
constexpr std::string_view kResolverSocket = "/private/var/run/mDNSResponder";

constexpr std::string_view kTrustServices =
    R"((global-name "com.apple.trustd.agent") (global-name "com.apple.trustd"))";

constexpr std::string_view kResolverServices =
    R"((global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd"))";

std::string Remote(std::string_view protocol, const std::string& address) {
  return "(remote " + std::string(protocol) + " \"" + address + "\")";
}

// A socket's path does not tell whether its server is inside, so only the sandbox's own directories
// and what the policy grants are open: /tmp holds ssh-agent's and tmux's.
void WriteUnixSockets(const Spec& spec, Writer& out) {
  const auto is_open = [](const PathRule& rule) {
    return rule.connect || (rule.access == Access::kWrite && rule.backing == Backing::kEmpty);
  };
  out.Section("Unix sockets");
  out.Allow("system-socket", "(socket-domain AF_UNIX)");
  out.Allow("network-bind network-inbound", "(local unix-socket (subpath \"/\"))",
            "making one also takes the right to write there");
  for (const auto& [path, rule] : spec.files.all()) {
    const bool open_around = path != "/" && is_open(spec.files.Governing(ParentOf(path)));
    if (is_open(rule) == open_around) continue;
    const std::string filter = "(remote unix-socket " + out.Subpath(path) + ")";
    open_around ? out.Deny("network-outbound", filter) : out.Allow("network-outbound", filter);
  }
  for (const Listener& listener : spec.listeners) {
    if (listener.kind != Listener::Kind::kUnix) continue;
    out.Allow("network-outbound", "(remote unix-socket " + out.Literal(listener.address) + ")",
              listener.name);
  }
}

void WriteResolver(bool open, Writer& out) {
  const std::string socket = "(remote unix-socket " + out.Literal(kResolverSocket) + ")";
  if (!open) return out.Deny("network-outbound", socket, "no DNS");
  out.Allow("network-outbound", socket, "DNS");
  out.Allow("file-read-metadata", out.Literal(kResolverSocket));
  out.Allow("mach-lookup", kResolverServices);
  out.Allow("system-socket", "(require-all (socket-domain AF_SYSTEM) (socket-protocol 2))");
}

void WriteRelayed(const Spec& spec, Writer& out) {
  out.Section("Network: only through the daemon");
  std::set<uint16_t> seen;
  for (const Listener& listener : spec.listeners) {
    if (listener.kind != Listener::Kind::kTcp || !seen.insert(listener.port).second) continue;
    out.Allow("network-outbound", Remote("ip", "localhost:" + std::to_string(listener.port)),
              listener.name);
  }
  const NetworkPolicy& network = spec.policy->network;
  for (const uint16_t port : network.host_ports) {
    out.Allow("network-outbound", Remote("ip", "localhost:" + std::to_string(port)),
              "network.host_ports");
  }
  if (network.local) out.Allow("network-outbound", Remote("ip", "localhost:*"), "network.local");
}

}  // namespace

void WriteNetworkClauses(const Spec& spec, Writer& out) {
  WriteUnixSockets(spec, out);
  const bool hosts_own = !IsRelayed(spec);
  // That is permish without --net: nothing is there to relay its traffic.
  const bool localhost_only =
      !hosts_own && !spec.permissions.empty() &&
      std::ranges::count(spec.listeners, Listener::Kind::kTcp, &Listener::kind) == 0;
  if (hosts_own) {
    out.Section("Network: the host's own");
    out.Allow("network-outbound", Remote("ip", "*:*"));
  } else if (localhost_only) {
    out.Section("Network: localhost only");
    out.Allow("network-outbound", Remote("ip", "localhost:*"));
  } else {
    WriteRelayed(spec, out);
  }
  out.Allow("network-bind network-inbound",
            hosts_own ? "(local ip \"*:*\")" : "(local ip \"localhost:*\")");
  WriteResolver(hosts_own, out);
  if (!localhost_only) out.Allow("mach-lookup", kTrustServices, "checks certificates");
}

}  // namespace agentjail::seatbelt
