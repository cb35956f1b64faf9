#include "base/socket_calls.h"

#include <fcntl.h>

#include "base/path.h"
#include "base/system.h"

namespace agentjail {

const int kPacketSocket = SOCK_SEQPACKET;

int CallWithLongPath(AddressCall call, int socket, const std::string& path) {
  const UniqueFd directory(open(std::string(ParentOf(path)).c_str(), O_PATH | O_CLOEXEC));
  if (!directory) return -1;
  return CallWithShortPath(call, socket, JoinPath(PathThrough(directory.get()), BaseName(path)));
}

void SendPacket(int socket, std::string_view data, std::span<const int> descriptors) {
  SendWithDescriptors(socket, data, descriptors);
}

std::optional<Parcel> ReceiveParcel(int socket) {
  Parcel parcel = ReceiveWithDescriptors(socket, kMaxParcelBytes, MSG_CMSG_CLOEXEC);
  if (parcel.data.empty()) return std::nullopt;
  return parcel;
}

}  // namespace agentjail
