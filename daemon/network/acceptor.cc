#include "daemon/network/acceptor.h"

#include <sys/resource.h>

#include "base/descriptors.h"
#include "daemon/network/sockets.h"

namespace agentjail::net {
namespace {

constexpr rlim_t kMaxConnections = 2048;
constexpr auto kAcceptBackOff = std::chrono::milliseconds(100);

// A connection takes two descriptors, and one sandbox gets at most half of the daemon's.
size_t ConnectionLimit() {
  static const size_t limit = [] {
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return std::min(kMaxConnections, descriptors.rlim_cur / 4);
  }();
  return limit;
}

}  // namespace

std::shared_ptr<Descriptor> Acceptor::Serve(UniqueFd listener, Handler handler) {
  auto descriptor = std::make_shared<Descriptor>(services_.executor(), listener.get());
  listener.release();
  descriptor->non_blocking(true);
  services_.Spawn(Accept(descriptor, std::move(handler)));
  return descriptor;
}

void Acceptor::StopListening(Descriptor& listener) {
  SetOption(listener.native_handle(), SOL_SOCKET, SO_REUSEADDR, 1);
  shutdown(listener.native_handle(), SHUT_RDWR);
  boost::system::error_code ignored;
  listener.close(ignored);
}

Task<> Acceptor::Accept(std::shared_ptr<Descriptor> listener, Handler handler) {
  while (true) {
    co_await Readable(*listener);
    UniqueFd accepted = AcceptConnection(listener->native_handle(), Blocking::kNo);
    if (!accepted) {
      // Out of descriptors or memory, most likely. The connection stays in the queue.
      if (errno != EAGAIN && errno != ECONNABORTED) co_await Sleep(kAcceptBackOff);
      continue;
    }
    Socket client = ToSocket(services_.executor(), std::move(accepted));
    if (connections_ < ConnectionLimit()) {
      egress_.scope().Spawn(ServeClient(std::move(client), handler));
    } else {
      egress_.journal().Refused(
          kLimitRule, "connections",
          "a sandbox may hold " + std::to_string(ConnectionLimit()) + " connections at once");
      ResetOnClose(client, true);
    }
  }
}

Task<> Acceptor::ServeClient(Socket client, Handler handler) {
  ++connections_;
  try {
    co_await handler(std::move(client));
  } catch (const std::exception&) {
    --connections_;
    throw;
  }
  --connections_;
}

}  // namespace agentjail::net
