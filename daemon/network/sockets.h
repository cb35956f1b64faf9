#pragma once

#include <string>
#include <string_view>

#include "base/unique_fd.h"
#include "daemon/network/async.h"
#include "policy/network/address.h"

namespace agentjail::net {

using Endpoint = asio::ip::tcp::endpoint;

Endpoint ToEndpoint(const Address& address, uint16_t port);
Address AddressOf(const Endpoint& endpoint);

// For options whose failure changes nothing that matters.
void SetOption(int socket, int level, int option, int value);
int GetOption(int socket, int level, int option);

// Takes a TCP socket. Nagle's algorithm is turned off: the real sender has applied its own.
Socket ToSocket(const Executor& executor, UniqueFd socket);

// Two ends of one connection over the daemon's loopback.
std::pair<Socket, Socket> ConnectedPair(const Executor& executor);

// Where a client that the sandbox's rules redirected meant to go.
Endpoint OriginalDestination(Socket& client);

// While set, closing the socket resets the connection, even if the daemon is killed. A stream that
// is cut short then never looks complete.
void ResetOnClose(Socket& socket, bool reset);

// Probes the peer after a minute of silence.
void KeepAlive(Socket& socket);

// Whether poll(2) reports one of `events`, an error or a hang-up right now.
bool IsReady(int descriptor, short events);

Task<> ConnectTo(Socket& socket, Endpoint endpoint);
Task<> SendAll(Socket& socket, std::string_view bytes);

// Throws if the connection ends first.
Task<std::string> Receive(Socket& socket, size_t count);

// Waits for more unread bytes than `bytes` holds, and copies them all there without reading them.
// Returns false if the peer has finished sending instead.
Task<bool> PeekMore(Socket& socket, std::string& bytes);

// Peeks until `head` holds an HTTP head with its empty line, and nothing else. It is left empty if
// the peer finishes first or sends too much.
Task<> PeekHead(Socket& socket, std::string& head);

}  // namespace agentjail::net
