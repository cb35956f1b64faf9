#pragma once

#include <memory>
#include <optional>

#include "daemon/network/egress.h"
#include "daemon/network/interceptor.h"
#include "policy/network/opening.h"

namespace agentjail::net {

// Takes a connection from the sandbox to its destination: by splicing, or through the interceptor.
class Relay {
 public:
  // `interceptor` may be null.
  Relay(Egress& egress, Interceptor* interceptor) : egress_(egress), interceptor_(interceptor) {}

  // A client that is refused, or whose server cannot be reached, is reset.
  Task<> Serve(Socket client, Destination destination);

  // The same for a destination that is admitted. `server` may be connected already.
  Task<> Carry(Socket client, Destination destination, HostVerdict verdict,
               std::optional<Socket> server);

  // Whether the interceptor takes a connection that opens so.
  bool Intercepts(const Destination& destination, ClientOpening::Kind kind) const;
  Task<> Intercept(Socket client, Destination destination, bool tls);

 private:
  Task<ClientOpening> CheckOpening(Socket& client, const Destination& destination, bool tell_http);
  Task<> CheckTls(Socket& client, const Destination& destination);

  Egress& egress_;
  Interceptor* interceptor_;
};

}  // namespace agentjail::net
