#include "daemon/network/splice.h"

#include "daemon/network/sockets.h"
#include "daemon/network/tcp_calls.h"

namespace agentjail::net {

struct Side {
  Socket socket;
  int write_error = 0;
  bool finished = false;  // All that it sent has been passed on.

  int fd() { return socket.native_handle(); }

  // A write that meets the reset uses up the error, and reads then end as if all were well.
  // EPIPE means that the peer finished properly first.
  bool WasReset() const { return write_error != 0 && write_error != EPIPE; }
};

namespace {

constexpr auto kLastBytesLimit = std::chrono::seconds(5);
constexpr auto kLastBytesPoll = std::chrono::milliseconds(5);
constexpr auto kUrgentDataPoll = std::chrono::milliseconds(500);

// Returns as `recv` does; `backlog` gets what is still to be sent.
ssize_t CarryOnce(Side& from, Side& to, const UploadFilter& filter, std::string& backlog) {
  if (!filter.rewrite) {
    const ssize_t count = MoveBytes(from.fd(), to.fd(), backlog, to.write_error);
    // splice stops at urgent data as if nothing followed, so only recv can tell the end.
    if (count > 0 || (count == -1 && errno != EAGAIN)) return count;
  }
  char buffer[16384];
  const ssize_t count = recv(from.fd(), buffer, sizeof buffer, MSG_DONTWAIT);
  if (count > 0) backlog.assign(buffer, count);
  if (count > 0 && filter.rewrite) backlog = filter.rewrite(backlog);
  return count;
}

Task<> SendBacklog(Side& to, std::string_view backlog) {
  try {
    co_await SendAll(to.socket, backlog);
    co_await Writable(to.socket);
  } catch (const std::system_error& error) {
    to.write_error = error.code().value();
  }
}

bool HasBytesInFlight(Side& side) {
  return UnsentBytes(side.fd()) > 0 && !IsConnectionOver(side.fd());
}

// A reset discards unsent bytes, and a peer's last ones often say what went wrong.
Task<> PassOnReset(Side& failed, Side& other) {
  const auto deadline = Clock::now() + kLastBytesLimit;
  while ((!failed.finished || HasBytesInFlight(other)) && Clock::now() < deadline) {
    co_await Sleep(kLastBytesPoll);
  }
  throw boost::system::system_error(asio::error::connection_reset);
}

// A close looks like a half-close at first. Only a probe tells them apart, and without one a silent
// peer on the other side would hold this connection for good.
Task<> WatchHalfClosed(Side& closed, Side& other) {
  if (other.finished) co_return;
  KeepAlive(closed.socket);
  while (true) {
    co_await Exceptional(closed.socket);
    if (other.finished) co_return;
    if (IsConnectionOver(closed.fd())) co_await PassOnReset(closed, other);
    co_await Sleep(kUrgentDataPoll);
  }
}

Task<> Carry(Side& from, Side& to, const UploadFilter& filter) {
  if (filter.check_opening) co_await filter.check_opening(from.socket);
  while (to.write_error == 0) {
    co_await Readable(from.socket);
    std::string backlog;
    const ssize_t count = CarryOnce(from, to, filter, backlog);
    if (count == -1 && errno == EAGAIN) continue;
    if (count <= 0) {
      from.finished = true;
      if (count == -1 || from.WasReset()) co_await PassOnReset(from, to);
      shutdown(to.fd(), SHUT_WR);
      co_await WatchHalfClosed(from, to);
      co_return;
    }
    if (!backlog.empty() && to.write_error == 0) co_await SendBacklog(to, backlog);
  }
  co_await PassOnReset(to, from);
}

}  // namespace

Task<> Splice(Socket client, Socket server, UploadFilter filter) {
  Side near{std::move(client)};
  Side far{std::move(server)};
  const UploadFilter none;
  ResetOnClose(near.socket, true);
  ResetOnClose(far.socket, true);
  co_await Both(Carry(far, near, none), Carry(near, far, filter));
  ResetOnClose(near.socket, false);
  ResetOnClose(far.socket, false);
}

Task<> Splice(Socket client, Socket server) {
  return Splice(std::move(client), std::move(server), UploadFilter());
}

}  // namespace agentjail::net
