#include "daemon/keeper/activation.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/unix_socket.h"

namespace agentjail {
namespace {

constexpr int kFirstActivatedFd = 3;

// A daemon that was just killed may still hold its socket, and closing that resets a connection.
constexpr int kClosingMilliseconds = 1000;

std::string TakeVariable(const char* name) {
  const char* set = std::getenv(name);
  std::string value = set == nullptr ? "" : set;
  unsetenv(name);
  return value;
}

int SocketOption(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
}

// By file, since HOME may lead through a link.
bool ListensAt(int socket, const std::string& path) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  if (SocketOption(socket, SO_TYPE) != SOCK_STREAM || SocketOption(socket, SO_ACCEPTCONN) == 0 ||
      getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == -1 ||
      address.sun_family != AF_UNIX) {
    return false;
  }
  const std::string bound(address.sun_path, strnlen(address.sun_path, sizeof address.sun_path));
  struct stat one {};
  struct stat other {};
  return stat(bound.c_str(), &one) == 0 && stat(path.c_str(), &other) == 0 &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino && ConnectUnix(path, SOCK_STREAM);
}

}  // namespace

UniqueFd TakeActivatedSocket(const std::string& control_socket) {
  const std::string process = TakeVariable("LISTEN_PID");
  const std::string count = TakeVariable("LISTEN_FDS");
  unsetenv("LISTEN_FDNAMES");
  if (process != std::to_string(getpid()) || count.empty() || count == "0") return {};
  if (count != "1" || !ListensAt(kFirstActivatedFd, control_socket)) {
    throw UserError("the service manager must pass one stream socket that listens on " +
                    control_socket + "; run: agentjailctl install --service");
  }
  UniqueFd listener(kFirstActivatedFd);
  Check(fcntl(listener.get(), F_SETFD, FD_CLOEXEC), "configure", control_socket);
  return listener;
}

void RefuseToDisplaceManager(const std::string& control_socket) {
  const UniqueFd connection = ConnectUnix(control_socket, SOCK_STREAM);
  if (!connection) return;
  pollfd reset{.fd = connection.get(), .events = POLLIN};
  poll(&reset, 1, kClosingMilliseconds);
  if (!ConnectUnix(control_socket, SOCK_STREAM)) return;
  throw UserError("a service manager listens on " + control_socket +
                  ", and starts the daemon for any command; to run it by hand, first run: "
                  "systemctl --user stop agentjail.socket");
}

bool LendSocket(const std::string& state_directory, int listener) {
  const UniqueFd borrower = ConnectUnix(JoinPath(state_directory, kLendingSocket), kPacketSocket);
  if (!borrower) return false;
  try {
    SendParcel(borrower.get(), "lent", std::array{listener});
    return ReceiveParcel(borrower.get()).has_value();
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace agentjail
