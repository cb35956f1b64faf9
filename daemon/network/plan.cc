#include "daemon/network/plan.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/path.h"
#include "base/supervision.h"
#include "daemon/network/loopback.h"
#include "daemon/network/redirect.h"
#include "daemon/network/registry.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/name_table.h"
#include "policy/network/resolver_files.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail::net {
namespace {

constexpr uint16_t kNetproxyPort = 9100;
constexpr uint16_t kSupervisedProxyPort = 61442;  // Above the range from which Linux picks ports.
constexpr size_t kMaxForwardedPorts = 100;

void Append(std::vector<NetlinkBatch>& batches, const std::vector<NetlinkBatch>& more) {
  batches.insert(batches.end(), more.begin(), more.end());
}

void PlanRedirection(Spec& spec) {
  spec.listeners.push_back({kDnsListener, Listener::Kind::kUdp, kRelayAddress, kRelayPort});
  spec.listeners.push_back({kRelayListener, Listener::Kind::kTcp, kRelayAddress, kRelayPort});
  Append(spec.netlink, RedirectIpv4());
  if (MayUseIpv6Addresses(spec)) {
    spec.listeners.push_back({kIpv6RelayListener, Listener::Kind::kTcp, "::1", kRelayPort});
    Append(spec.netlink, RedirectIpv6());
  }
}

// Empty if it can.
std::string WhyNetproxyCannotStart(const Spec& spec, const Host& host) {
  if (std::ranges::binary_search(GrantedHostPorts(spec), kNetproxyPort)) {
    return "its port, " + std::to_string(kNetproxyPort) + ", is in network.host_ports";
  }
  const std::string_view program = Lookup(spec.launch_environment, "AGENTJAIL_NETPROXY");
  if (program.find('/') != program.npos &&
      ResolvePath(host, JoinPath(spec.directory, program)).kind != NodeKind::kFile) {
    return "AGENTJAIL_NETPROXY names " + std::string(program) + ", which is missing";
  }
  return {};
}

void SetProxyVariables(Spec& spec, const std::string& url) {
  for (const char* name :
       {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}) {
    spec.environment[name] = url;
  }
  std::string direct = "localhost,127.0.0.1,::1";
  for (const std::string& name : MachineNames(MachineName())) direct += "," + name;
  spec.environment["NO_PROXY"] = spec.environment["no_proxy"] = direct;
}

// Needs no nftables, so it also serves on a kernel without them.
void PlanNetproxy(Spec& spec, const Host& host) {
  spec.notices.emplace_back(
      "warning: --netproxy is deprecated: programs that ignore HTTPS_PROXY have no network under "
      "it, and the allowlist is enforced without it");
  if (const std::string obstacle = WhyNetproxyCannotStart(spec, host); !obstacle.empty()) {
    spec.notices.push_back("warning: the netproxy cannot start (" + obstacle +
                           "); falling back to port-based filtering: ports 22, 80 and 443 of the "
                           "allowed hosts");
    spec.port_filter = true;
    return PlanRedirection(spec);
  }
  spec.listeners.push_back({kProxyListener, Listener::Kind::kTcp, "127.0.0.1", kNetproxyPort});
  SetProxyVariables(spec, "http://127.0.0.1:" + std::to_string(kNetproxyPort));
  spec.environment["NODE_USE_ENV_PROXY"] = "1";
}

// Other users and sandboxes share this loopback. A supervisor sends the key unseen; else it is the
// proxy's password.
void PlanOnHostNetwork(Preparation& preparation) {
  Spec& spec = preparation.spec;
  const uint16_t port = AddLoopbackListener(preparation, kProxyListener, kSupervisedProxyPort);
  const std::string login = spec.proxy_only ? ProxyLogin(LoopbackKey(preparation)) + "@" : "";
  SetProxyVariables(spec, "http://" + login + "127.0.0.1:" + std::to_string(port));
  if (spec.policy->network.netproxy) {
    spec.notices.emplace_back("--netproxy is deprecated, and this tier always has its proxy");
  }
  const bool has_glibc = preparation.host.Stat("/etc/alpine-release").kind == NodeKind::kAbsent;
  if (spec.proxy_only || !has_glibc) spec.environment["NODE_USE_ENV_PROXY"] = "1";
  if (!spec.supervised) return;
  spec.listeners.push_back({.name = kSupervisorListener, .address = "127.0.0.1"});
  // glibc then asks for names by TCP, which leads to the daemon, so its programs need no proxy.
  spec.environment["RES_OPTIONS"] = "use-vc ndots:1 timeout:15";
  spec.environment["LOCALDOMAIN"] = ".";
}

void PlanHostPorts(Spec& spec) {
  std::vector<ListeningSocket> listening;
  try {
    if (spec.policy->network.local) listening = ListenerScanner(Namespace()).Scan();
  } catch (const std::system_error& error) {
    spec.notices.push_back(std::string("network.local cannot see this machine's loopback ports (") +
                           error.what() + "); list them in network.host_ports");
  }
  const std::set<uint16_t> ports = PortsToForward(spec, listening, {});
  for (const uint16_t port : GrantedHostPorts(spec)) {
    if (ports.contains(port) || port == kNetproxyPort) continue;
    spec.notices.push_back("host port " + std::to_string(port) +
                           " is not forwarded: agentjail uses it inside, or more than " +
                           std::to_string(kMaxForwardedPorts) + " ports are granted");
  }
  for (const uint16_t port : ports) {
    for (Listener& listener : HostPortListeners(port)) {
      spec.listeners.push_back(std::move(listener));
    }
  }
}

void WarnOfUnusableProxy(Spec& spec) {
  try {
    for (const uint16_t port : {443, 80}) ChooseProxy(spec, "example.com", port);
  } catch (const UserError& error) {
    spec.notices.push_back(std::string("connections will fail, since ") + error.what());
  }
}

}  // namespace

void PlanNetwork(Preparation& preparation) {
  Spec& spec = preparation.spec;
  const NetworkPolicy& network = spec.policy->network;
  if (UsesRegistryHosts(spec)) spec.registry_hosts = KnownRegistryHosts(spec);
  if (!IsRelayed(spec)) {
    if (network.netproxy && spec.proxy_address.empty()) {
      spec.notices.emplace_back("--netproxy is deprecated, and does nothing without a sandbox");
    }
    return;
  }
  WarnOfUnusableProxy(spec);
  RemoveProxyVariables(spec.environment);
  if (!spec.private_network) return PlanOnHostNetwork(preparation);
  if (network.netproxy) {
    PlanNetproxy(spec, preparation.host);
  } else {
    PlanRedirection(spec);
  }
  PlanHostPorts(spec);
  spec.report_listen = network.publish_auto || !network.publish.empty();

  for (PathRule& file : ResolverFiles(preparation.host, MachineName())) {
    spec.requested_paths.push_back(std::move(file));
  }
}

std::string MachineName() {
  char name[_POSIX_HOST_NAME_MAX + 1] = {};
  gethostname(name, _POSIX_HOST_NAME_MAX);
  return name;
}

bool MayUseIpv6Addresses(const Spec& spec) {
  const NetworkPolicy& network = spec.policy->network;
  const auto is_ipv6 = [](const Entry& entry) { return std::ranges::count(entry.value, ':') > 1; };
  const bool possible =
      network.local || spec.policy->monitor || network.outbound == NetworkPolicy::Outbound::kOpen ||
      std::ranges::any_of(network.extra_hosts, is_ipv6) ||
      (network.allowed_hosts && std::ranges::any_of(*network.allowed_hosts, is_ipv6));
  return possible && HasIpv6();
}

std::set<uint16_t> ReservedPorts(const Spec& spec) {
  std::set<uint16_t> ports = {kRelayPort};
  for (const Listener& listener : spec.listeners) {
    if (!listener.name.starts_with(kHostPortPrefix)) ports.insert(listener.port);
  }
  return ports;
}

std::set<uint16_t> PortsToForward(const Spec& spec, const std::vector<ListeningSocket>& listening,
                                  const std::set<uint16_t>& except) {
  std::vector<uint16_t> candidates = GrantedHostPorts(spec);
  for (const ListeningSocket& socket : listening) {
    if (!except.contains(socket.port)) candidates.push_back(socket.port);
  }
  const std::set<uint16_t> reserved = ReservedPorts(spec);
  std::set<uint16_t> ports;
  for (const uint16_t port : candidates) {
    if (ports.size() < kMaxForwardedPorts && !reserved.contains(port)) ports.insert(port);
  }
  return ports;
}

std::vector<Listener> HostPortListeners(uint16_t port) {
  const std::string name = kHostPortPrefix + std::to_string(port);
  std::vector<Listener> listeners = {{name, Listener::Kind::kTcp, "127.0.0.1", port}};
  if (HasIpv6()) listeners.push_back({name + "-6", Listener::Kind::kTcp, "::1", port});
  return listeners;
}

}  // namespace agentjail::net
