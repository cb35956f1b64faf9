#pragma once

#include <functional>
#include <memory>

#include "base/unique_fd.h"
#include "daemon/network/async.h"
#include "daemon/network/egress.h"

namespace agentjail::net {

// Accepts every connection of one sandbox, up to its limit.
class Acceptor {
 public:
  using Handler = std::function<Task<>(Socket)>;

  // Accepting is part of `services`, and each connection is part of the egress's scope.
  Acceptor(Scope& services, Egress& egress) : services_(services), egress_(egress) {}

  // Serves `listener` until the scope closes, or until the result is passed to StopListening.
  std::shared_ptr<Descriptor> Serve(UniqueFd listener, Handler handler);

  // Frees the port, even if another process holds a copy of the socket.
  static void StopListening(Descriptor& listener);

 private:
  Task<> Accept(std::shared_ptr<Descriptor> listener, Handler handler);
  Task<> ServeClient(Socket client, Handler handler);

  Scope& services_;
  Egress& egress_;
  size_t connections_ = 0;
};

}  // namespace agentjail::net
