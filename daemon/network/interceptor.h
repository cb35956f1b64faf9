#pragma once

#include <memory>
#include <string>

#include "daemon/network/dialer.h"
#include "policy/spec.h"

namespace agentjail {

// Speaks HTTP on the connections that the relay does not merely splice: the gateway, the tunnel
// and the broker. All calls are on the network thread. When the sandbox ends, Close is called and
// every coroutine must then finish.
class Interceptor {
 public:
  virtual ~Interceptor() = default;

  // `dialer` is the sandbox's. Called once before any other, and again when the policy changes.
  virtual void Configure(std::shared_ptr<const Spec> spec, std::shared_ptr<Dialer> dialer) = 0;

  // Serves a connection to a listener that the interceptor added to the spec. The relay accepts
  // on every TCP listener whose name starts with "http-".
  virtual boost::asio::awaitable<void> ServeListener(std::string name,
                                                     boost::asio::ip::tcp::socket client) = 0;

  // Whether to take over an allowed connection that opens with TLS (`tls`) or an HTTP request.
  virtual bool Wants(const Destination& destination, bool tls) const = 0;

  // Whether network.rules limits the host. If so it is never spliced, whatever it is sent.
  virtual bool Limits(const Destination& destination) const = 0;

  // Takes it over. The opening bytes were only peeked at, so they are still to be read.
  virtual boost::asio::awaitable<void> Serve(Destination destination, bool tls,
                                             boost::asio::ip::tcp::socket client) = 0;

  virtual void Close() = 0;
};

}  // namespace agentjail
