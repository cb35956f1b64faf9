#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "daemon/network/namespace.h"
#include "daemon/sandbox/companion.h"

// What a sandbox's network is made of. Safe on any thread.
namespace agentjail::net {

// Names of listeners.
inline constexpr char kDnsListener[] = "dns";
inline constexpr char kRelayListener[] = "relay";
inline constexpr char kIpv6RelayListener[] = "relay6";
inline constexpr char kProxyListener[] = "netproxy";
inline constexpr char kHostPortPrefix[] = "host-port-";
inline constexpr char kInterceptorPrefix[] = "http-";

// Adds the listeners, routes, files and variables of a private network to the spec.
void PlanNetwork(Preparation& preparation);

// The user and password that a sandbox on the host's own loopback gives its proxy.
inline std::string ProxyLogin(const std::string& key) { return "agentjail:" + key; }

// What `hostname` prints, outside and inside.
std::string MachineName();

// Whether the policy could allow a connection to an IPv6 address, as opposed to a name.
bool MayUseIpv6Addresses(const Spec& spec);

// The ports of the daemon's own listeners inside, which are neither forwarded nor published.
std::set<uint16_t> ReservedPorts(const Spec& spec);

// The host's loopback ports to show inside: those granted, then with network.local those of
// `listening`, up to the limit and less `except`.
std::set<uint16_t> PortsToForward(const Spec& spec, const std::vector<ListeningSocket>& listening,
                                  const std::set<uint16_t>& except);

// The listeners that stand for one of the host's ports.
std::vector<Listener> HostPortListeners(uint16_t port);

}  // namespace agentjail::net
