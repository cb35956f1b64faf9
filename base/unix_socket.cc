#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/socket_calls.h"

namespace agentjail {
namespace {

int CallWithAddress(AddressCall call, int socket, const std::string& path) {
  return path.size() < sizeof sockaddr_un::sun_path ? CallWithShortPath(call, socket, path)
                                                    : CallWithLongPath(call, socket, path);
}

UniqueFd UnixSocket(int type) {
  UniqueFd opened = OpenSocket(AF_UNIX, type);
  Check(opened.get(), "socket");
  return opened;
}

// Room for more descriptors than any system passes at once: macOS leaks those that do not fit.
struct alignas(cmsghdr) ControlBuffer {
  char bytes[sizeof(cmsghdr) + 512 * sizeof(int)];
};

}  // namespace

int CallWithShortPath(AddressCall call, int socket, std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

UniqueFd ListenUnix(const std::string& path, int type) {
  UniqueFd listener = UnixSocket(type);
  Check(CallWithAddress(bind, listener.get(), path), "bind", path);
  if (type != SOCK_DGRAM) Check(listen(listener.get(), SOMAXCONN), "listen", path);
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
  SendPacket(socket, data, descriptors);
}

size_t SendWithDescriptors(int socket, std::string_view data, std::span<const int> descriptors) {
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
  ssize_t sent = 0;
  while ((sent = sendmsg(socket, &message, MSG_NOSIGNAL)) == -1) {
    if (errno != EINTR) ThrowErrno("send descriptors");
  }
  return sent;
}

Parcel ReceiveWithDescriptors(int socket, size_t limit, int flags) {
  char data[kMaxParcelBytes];
  iovec content{data, std::min(limit, sizeof data)};
  ControlBuffer control;
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes,
                 .msg_controllen = sizeof control.bytes};
  ssize_t length = 0;
  while ((length = recvmsg(socket, &message, flags)) == -1) {
    if (errno == ECONNRESET) return {};
    if (errno != EINTR) ThrowErrno("receive descriptors");
  }
  Parcel parcel{.data = std::string(data, length)};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == SCM_RIGHTS) {
    std::vector<int> received((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(received.data(), CMSG_DATA(header), received.size() * sizeof(int));
    for (const int fd : received) parcel.descriptors.emplace_back(fd);
  }
  return parcel;
}

}  // namespace agentjail
