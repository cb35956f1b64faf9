#include "daemon/network/tcp_calls.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <cerrno>

#include "daemon/network/sockets.h"

namespace agentjail::net {
namespace {

// From <netinet/tcp_fsm.h>, which zig's headers lack.
enum TcpState { kClosed = 0, kCloseWait = 5, kClosing = 7, kLastAck = 8, kTimeWait = 10 };

int StateOf(int socket) {
  tcp_connection_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_CONNECTION_INFO, &info, &size);
  return info.tcpi_state;  // The call fails, leaving kClosed, once the connection is gone.
}

}  // namespace

void SetKeepAliveIdle(int socket, int seconds) {
  SetOption(socket, IPPROTO_TCP, TCP_KEEPALIVE, seconds);
}

bool HasPeerFinished(int socket) {
  const int state = StateOf(socket);
  return state == kClosed || state == kCloseWait || state == kClosing || state == kLastAck ||
         state == kTimeWait;
}

bool IsConnectionOver(int socket) {
  const int state = StateOf(socket);
  return state == kClosed || state == kTimeWait;
}

int UnsentBytes(int socket) { return GetOption(socket, SOL_SOCKET, SO_NWRITE); }

// Nothing is redirected here.
void ReadOriginalDestination(int, sockaddr*, socklen_t) {}

ssize_t MoveBytes(int from, int to, std::string& backlog, int& write_error) {
  static thread_local std::array<char, 131072> buffer;
  const ssize_t count = recv(from, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count <= 0) return count;
  const ssize_t sent = send(to, buffer.data(), count, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent == -1 && errno != EAGAIN) write_error = errno;
  backlog.assign(buffer.data() + (sent > 0 ? sent : 0), buffer.data() + count);
  return count;
}

}  // namespace agentjail::net
