#pragma once

#include <sys/socket.h>

#include <span>
#include <string>
#include <string_view>

#include "base/unix_socket.h"

// Between unix_socket.cc and the parts of it that each system has in its own form.
namespace agentjail {

using AddressCall = int (*)(int, const sockaddr*, socklen_t);

// Calls bind or connect with a path that fits sun_path, or with one that does not.
int CallWithShortPath(AddressCall call, int socket, std::string_view path);
int CallWithLongPath(AddressCall call, int socket, const std::string& path);

// One sendmsg, and one recvmsg of at most `limit` bytes. No data means that the peer has closed.
size_t SendWithDescriptors(int socket, std::string_view data, std::span<const int> descriptors);
Parcel ReceiveWithDescriptors(int socket, size_t limit, int flags);

// SendParcel, once the limits are checked.
void SendPacket(int socket, std::string_view data, std::span<const int> descriptors);

}  // namespace agentjail
