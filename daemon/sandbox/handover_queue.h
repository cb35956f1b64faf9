#pragma once

#include <functional>

#include "base/unix_socket.h"

// The daemon's end of the handover socket. It takes datagrams, and the keeper holds it, so what a
// launcher has sent waits there through a crash.
namespace agentjail {

bool HasHandover(int socket);

// On Linux the handover leaves the queue only after `keep` is over.
void TakeHandover(int socket, const std::function<void(Parcel)>& keep);

}  // namespace agentjail
