#include "daemon/network/sockets.h"

#include <poll.h>

#include <boost/asio/use_awaitable.hpp>

#include "base/descriptors.h"
#include "base/error.h"
#include "daemon/network/namespace.h"
#include "daemon/network/tcp_calls.h"
#include "policy/network/opening.h"

namespace agentjail::net {

// Makes the socket count as readable only once it holds `count` bytes.
class LowWaterMark {
 public:
  LowWaterMark(Socket& socket, size_t count) : socket_(socket.native_handle()) { Set(count); }
  ~LowWaterMark() { Set(1); }

 private:
  void Set(size_t count) const { SetOption(socket_, SOL_SOCKET, SO_RCVLOWAT, count); }
  int socket_;
};

namespace {

Endpoint LocalEndpoint(int socket) {
  Endpoint endpoint;
  socklen_t size = endpoint.capacity();
  Check(getsockname(socket, endpoint.data(), &size), "getsockname");
  return endpoint;
}

}  // namespace

Endpoint ToEndpoint(const Address& address, uint16_t port) {
  if (address.is_v4()) return {asio::ip::address_v4(address.v4()), port};
  return {asio::ip::address_v6(address.bytes()), port};
}

Address AddressOf(const Endpoint& endpoint) {
  const asio::ip::address address = endpoint.address();
  return address.is_v4() ? Address::V4(address.to_v4().to_uint())
                         : Address(address.to_v6().to_bytes());
}

void SetOption(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

int GetOption(int socket, int level, int option) {
  int value = -1;
  socklen_t size = sizeof value;
  getsockopt(socket, level, option, &value, &size);
  return value;
}

Socket ToSocket(const Executor& executor, UniqueFd socket) {
  SetOption(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  const bool v4 = LocalEndpoint(socket.get()).address().is_v4();
  Socket adopted(executor, v4 ? asio::ip::tcp::v4() : asio::ip::tcp::v6(), socket.get());
  socket.release();
  return adopted;
}

std::pair<Socket, Socket> ConnectedPair(const Executor& executor) {
  const UniqueFd listener = Namespace().Listen(Loopback4(), 0, SOCK_STREAM);
  Socket first = ToSocket(executor, Namespace().OpenSocket(AF_INET, SOCK_STREAM));
  first.connect(LocalEndpoint(listener.get()));
  pollfd pending{listener.get(), POLLIN, 0};
  poll(&pending, 1, 1000);
  UniqueFd accepted = AcceptConnection(listener.get(), Blocking::kNo);
  Check(accepted.get(), "accept");
  Socket second = ToSocket(executor, std::move(accepted));
  if (second.remote_endpoint() != first.local_endpoint()) {
    throw std::runtime_error("another program connected to the daemon's private port");
  }
  return {std::move(first), std::move(second)};
}

Endpoint OriginalDestination(Socket& client) {
  Endpoint endpoint = client.local_endpoint();
  ReadOriginalDestination(client.native_handle(), endpoint.data(), endpoint.size());
  return endpoint;
}

void ResetOnClose(Socket& socket, bool reset) {
  const linger option{.l_onoff = reset, .l_linger = 0};
  setsockopt(socket.native_handle(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

void KeepAlive(Socket& socket) {
  SetOption(socket.native_handle(), SOL_SOCKET, SO_KEEPALIVE, 1);
  SetKeepAliveIdle(socket.native_handle(), 60);
}

bool IsReady(int descriptor, short events) {
  pollfd query{descriptor, events, 0};
  return poll(&query, 1, 0) == 1;
}

Task<> ConnectTo(Socket& socket, Endpoint endpoint) {
  co_await socket.async_connect(endpoint, asio::use_awaitable);
}

Task<> SendAll(Socket& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        send(socket.native_handle(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count == -1 && errno == EAGAIN) {
      co_await Writable(socket);
    } else {
      bytes.remove_prefix(Check(count, "send"));
    }
  }
}

Task<std::string> Receive(Socket& socket, size_t count) {
  std::string bytes(count, '\0');
  for (size_t have = 0; have < count;) {
    const ssize_t got = recv(socket.native_handle(), &bytes[have], count - have, MSG_DONTWAIT);
    if (got == 0) throw std::runtime_error("the connection was closed");
    if (got == -1 && errno == EAGAIN) {
      co_await Readable(socket);
    } else {
      have += Check(got, "receive");
    }
  }
  co_return bytes;
}

Task<bool> PeekMore(Socket& socket, std::string& bytes) {
  static thread_local std::array<char, kMaxOpening> buffer;
  const LowWaterMark mark(socket, bytes.size() + 1);
  while (true) {
    co_await Readable(socket);
    const bool finished = HasPeerFinished(socket.native_handle());
    const ssize_t count =
        recv(socket.native_handle(), buffer.data(), buffer.size(), MSG_PEEK | MSG_DONTWAIT);
    if (count == -1 && errno != EAGAIN) ThrowErrno("receive");
    if (count > std::ssize(bytes)) {
      bytes.assign(buffer.data(), count);
      co_return true;
    }
    if (finished) co_return false;
    // Memory pressure and urgent data both make a socket readable with nothing new to see.
    co_await Sleep(std::chrono::milliseconds(20));
  }
}

Task<> PeekHead(Socket& socket, std::string& head) {
  std::string bytes;
  while (bytes.size() < kMaxOpening) {
    const bool more = co_await PeekMore(socket, bytes);
    if (!more) break;
    if (const size_t end = bytes.find("\r\n\r\n"); end != bytes.npos) {
      head = bytes.substr(0, end + 4);
      break;
    }
  }
}

}  // namespace agentjail::net
