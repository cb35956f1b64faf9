#pragma once

#include <vector>

#include "policy/spec.h"

// The routes and nftables rules that bring a sandbox's traffic to the daemon's listeners. The
// namespace has no way out, so these make things work and protect nothing. Safe on any thread.
namespace agentjail::net {

// DNS to any address, and TCP to any but the sandbox's own, go to kRelayAddress.
const std::vector<NetlinkBatch>& RedirectIpv4();

// TCP to any address but ::1 goes to ::1, at kRelayPort.
const std::vector<NetlinkBatch>& RedirectIpv6();

}  // namespace agentjail::net
