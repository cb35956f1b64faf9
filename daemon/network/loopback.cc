#include "daemon/network/loopback.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/text.h"
#include "daemon/http/tls/authority.h"

namespace agentjail {
namespace {

uint16_t KeepFreePort(UniqueFd& listener) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (!listener) {
    listener = OpenSocket(AF_INET, SOCK_STREAM);
    Check(bind(listener.get(), general, size), "listen on", "127.0.0.1");
    Check(listen(listener.get(), SOMAXCONN), "listen on", "127.0.0.1");
  }
  Check(getsockname(listener.get(), general, &size), "examine a listener");
  return ntohs(address.sin_port);
}

}  // namespace

uint16_t AddLoopbackListener(Preparation& preparation, const std::string& name, uint16_t wanted) {
  const bool opens = preparation.spec.proxy_only && !preparation.describe_only;
  const uint16_t port = opens ? KeepFreePort((*preparation.descriptors)[name]) : wanted;
  preparation.spec.listeners.push_back({.name = name, .address = "127.0.0.1", .port = port});
  return port;
}

std::string LoopbackKey(const Preparation& preparation) {
  return ToHex(DeriveSecret(preparation.seed, "loopback").substr(0, 8));
}

}  // namespace agentjail
