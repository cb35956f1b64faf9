#include "daemon/network/namespace.h"

#include <netinet/in.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/network/sockets.h"
#include "policy/network/host_pattern.h"

namespace agentjail::net {

UniqueFd Namespace::Listen(const Address& address, uint16_t port, int type) const {
  const Endpoint endpoint = ToEndpoint(address, port);
  const std::string name = FormatHostPort(address.ToString(), port);
  UniqueFd socket = OpenSocket(endpoint.protocol().family(), type);
  if (type == SOCK_STREAM) SetOption(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  Check(bind(socket.get(), endpoint.data(), endpoint.size()), "listen on", name);
  if (type == SOCK_STREAM) Check(listen(socket.get(), SOMAXCONN), "listen on", name);
  return socket;
}

const Address& Loopback4() {
  static const Address address = Address::V4(INADDR_LOOPBACK);
  return address;
}

const Address& Loopback6() {
  static const Address address(Address::Bytes{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1});
  return address;
}

bool HasIpv6() {
  static const bool has_ipv6 = [] {
    try {
      Namespace().Listen(Loopback6(), 0, SOCK_DGRAM);
      // A new namespace may start from these settings rather than from what `lo` has here.
      for (const char* path : {"/sys/module/ipv6/parameters/disable_ipv6",
                               "/proc/sys/net/ipv6/conf/default/disable_ipv6"}) {
        if (Trim(ReadFile(path, 16).value_or("0")) != "0") return false;
      }
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }();
  return has_ipv6;
}

}  // namespace agentjail::net
