#include "base/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "base/error.h"
#include "base/path.h"

namespace agentjail {
namespace {

// Calls bind or connect. A long path is reached through a descriptor of its directory.
int CallWithAddress(int (*call)(int, const sockaddr*, socklen_t), int socket, std::string path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  UniqueFd directory;
  if (path.size() >= sizeof address.sun_path) {
    directory.reset(open(std::string(ParentOf(path)).c_str(), O_PATH | O_CLOEXEC));
    if (!directory) return -1;
    path = JoinPath("/proc/self/fd/" + std::to_string(directory.get()), BaseName(path));
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

UniqueFd UnixSocket(int type) {
  return UniqueFd(Check(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "socket"));
}

struct alignas(cmsghdr) ControlBuffer {
  char bytes[CMSG_SPACE(kMaxParcelDescriptors * sizeof(int))];
};

}  // namespace

UniqueFd ListenUnix(const std::string& path, int type) {
  UniqueFd listener = UnixSocket(type);
  Check(CallWithAddress(bind, listener.get(), path), "bind", path);
  Check(listen(listener.get(), SOMAXCONN), "listen", path);
  return listener;
}

UniqueFd ConnectUnix(const std::string& path, int type) {
  UniqueFd connection = UnixSocket(type);
  if (CallWithAddress(connect, connection.get(), path) == 0) return connection;
  if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED) return {};
  ThrowErrno("connect", path);
}

void SendParcel(int socket, std::string_view data, std::span<const int> descriptors) {
  if (data.size() > kMaxParcelBytes || descriptors.size() > kMaxParcelDescriptors) {
    throw std::length_error("too much for one packet on a Unix socket");
  }
  iovec content{const_cast<char*>(data.data()), data.size()};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1};
  ControlBuffer control{};
  if (!descriptors.empty()) {
    message.msg_control = control.bytes;
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  while (sendmsg(socket, &message, MSG_NOSIGNAL) == -1) {
    if (errno != EINTR) ThrowErrno("send descriptors");
  }
}

std::optional<Parcel> ReceiveParcel(int socket) {
  char data[kMaxParcelBytes];
  iovec content{data, sizeof data};
  ControlBuffer control;
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes,
                 .msg_controllen = sizeof control.bytes};
  ssize_t length = 0;
  while ((length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) == -1) {
    if (errno == ECONNRESET) return std::nullopt;
    if (errno != EINTR) ThrowErrno("receive descriptors");
  }
  Parcel parcel{.data = std::string(data, length)};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    std::vector<int> received((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(received.data(), CMSG_DATA(header), received.size() * sizeof(int));
    for (const int fd : received) parcel.descriptors.emplace_back(fd);
  }
  if (length == 0) return std::nullopt;
  return parcel;
}

}  // namespace agentjail
