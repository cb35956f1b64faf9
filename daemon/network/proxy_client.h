#pragma once

#include <functional>
#include <string>

#include "daemon/network/async.h"
#include "daemon/network/dialer.h"
#include "policy/network/upstream_proxy.h"

// Speaks to the upstream proxy over a connection that is already made.
namespace agentjail::net {

// Asks an HTTP proxy for a tunnel, and returns its status.
Task<int> RequestTunnel(Socket& socket, const Proxy& proxy, const Destination& destination);

// Throws unless the SOCKS5 proxy opens the tunnel.
Task<> RequestSocksTunnel(Socket& socket, const Proxy& proxy, const Destination& destination);

// Many proxies tunnel only to port 443, and take plain HTTP request by request. This sends each
// request from `client` that way, always to `destination`. Anything else calls `on_other_traffic`
// and ends the connection.
Task<> ForwardRequests(Socket client, Socket socket, Proxy proxy, Destination destination,
                       std::function<void()> on_other_traffic);

}  // namespace agentjail::net
