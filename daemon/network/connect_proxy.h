#pragma once

#include "daemon/network/egress.h"
#include "daemon/network/relay.h"

namespace agentjail::net {

// Serves one client that takes the daemon for its proxy: CONNECT, or a request for an http:// URL.
// Unless `login` is empty, the client must give it.
Task<> ServeProxyClient(Socket client, Egress& egress, Relay& relay, std::string login = "");

}  // namespace agentjail::net
