#pragma once

#include <functional>
#include <memory>

#include "base/unique_fd.h"
#include "daemon/network/async.h"
#include "daemon/network/egress.h"

namespace agentjail::net {

// Accepts every connection of one sandbox, up to its limit.
class Doorman {
 public:
  using Handler = std::function<Task<>(Socket)>;

  // Accepting is part of `services`, and each connection is part of the egress's scope.
  Doorman(Scope& services, Egress& egress) : services_(services), egress_(egress) {}

  // Serves `listener` until the scope closes, or until the result is passed to Dismiss.
  std::shared_ptr<Descriptor> Serve(UniqueFd listener, Handler handler);

  // Frees the port, even if another process holds a copy of the socket.
  static void Dismiss(Descriptor& listener);

 private:
  Task<> Accept(std::shared_ptr<Descriptor> listener, Handler handler);
  Task<> Attend(Socket client, Handler handler);

  Scope& services_;
  Egress& egress_;
  size_t connections_ = 0;
};

}  // namespace agentjail::net
