#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <string>

// What each system does to a TCP socket in its own way (linux/, macos/).
namespace agentjail::net {

void SetKeepAliveIdle(int socket, int seconds);

// Whether the peer has finished sending, even if some of its bytes are still unread.
bool HasPeerFinished(int socket);

// Whether the connection is over in both directions, as after a reset.
bool IsConnectionOver(int socket);

// Those that the peer has not acknowledged.
int UnsentBytes(int socket);

// Replaces `address`, the socket's own, if the sandbox's rules redirected the connection.
void ReadOriginalDestination(int socket, sockaddr* address, socklen_t size);

// Moves what `from` holds to `to`, without waiting, and returns as `recv` does. What was not sent
// is left in `backlog`; if that was for another cause than lack of room, `write_error` is set.
ssize_t MoveBytes(int from, int to, std::string& backlog, int& write_error);

}  // namespace agentjail::net
