#include "base/socket_calls.h"

#include <fcntl.h>

#include <cstdint>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/path.h"

// Gives the calling thread a working directory of its own; -1 takes that away. No header has it.
extern "C" int pthread_fchdir_np(int directory);  // NOLINT(readability-identifier-naming)

namespace agentjail {

// There is no SOCK_SEQPACKET for Unix sockets, so each packet goes on a stream after its length.
const int kPacketSocket = SOCK_STREAM;

int CallWithLongPath(AddressCall call, int socket, const std::string& path) {
  const UniqueFd directory(open(std::string(ParentOf(path)).c_str(), O_SEARCH | O_CLOEXEC));
  if (!directory || pthread_fchdir_np(directory.get()) == -1) return -1;
  const int result = CallWithShortPath(call, socket, BaseName(path));
  const int error = errno;
  pthread_fchdir_np(-1);
  errno = error;
  return result;
}

void SendPacket(int socket, std::string_view data, std::span<const int> descriptors) {
  // Two threads' packets must not interleave. One socket that is full holds up few others.
  static std::mutex locks[61];
  const std::lock_guard lock(locks[static_cast<size_t>(socket) % std::size(locks)]);
  const auto length = static_cast<uint32_t>(data.size());
  std::string packet(reinterpret_cast<const char*>(&length), sizeof length);
  packet += data;
  for (std::string_view left = packet; !left.empty(); descriptors = {}) {
    left.remove_prefix(SendWithDescriptors(socket, left, descriptors));
  }
}

std::optional<Parcel> ReceiveParcel(int socket) {
  Parcel parcel;
  const auto fill = [&](size_t size) {
    for (parcel.data.clear(); parcel.data.size() < size;) {
      Parcel piece = ReceiveWithDescriptors(socket, size - parcel.data.size(), 0);
      if (piece.data.empty()) return false;
      parcel.data += piece.data;
      for (UniqueFd& descriptor : piece.descriptors) {
        fcntl(descriptor.get(), F_SETFD, FD_CLOEXEC);
        if (parcel.descriptors.size() == kMaxParcelDescriptors) return false;
        parcel.descriptors.push_back(std::move(descriptor));
      }
    }
    return true;
  };
  uint32_t length = 0;
  if (!fill(sizeof length)) return std::nullopt;
  std::memcpy(&length, parcel.data.data(), sizeof length);
  if (length == 0 || length > kMaxParcelBytes || !fill(length)) return std::nullopt;
  return parcel;
}

}  // namespace agentjail
