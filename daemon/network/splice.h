#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "daemon/network/async.h"

namespace agentjail::net {

// Both look at what the client sends, and end the connection by throwing.
struct UploadFilter {
  // Runs before any byte from the client is passed on. The server's pass meanwhile.
  std::function<Task<>(Socket& client)> check_opening;

  // Turns each piece that arrives into what is sent in its place.
  std::function<std::string(std::string_view)> rewrite;
};

// Carries bytes both ways until both sides have finished. A half-close is passed on as one, and a
// reset as a reset, after the bytes that came before it.
Task<> Splice(Socket client, Socket server, UploadFilter filter);
Task<> Splice(Socket client, Socket server);

}  // namespace agentjail::net
