#include "daemon/keeper/protocol.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/unix_socket.h"

namespace agentjail {

UniqueFd Inherit(int fd) {
  if (fcntl(fd, F_SETFD, FD_CLOEXEC) == -1) {
    throw UserError("only the daemon itself passes that flag; leave it out");
  }
  return UniqueFd(fd);
}

void SendKept(int link, const KeptDescriptors& kept) {
  for (const auto& [name, descriptors] : kept) {
    std::vector<int> numbers;
    numbers.reserve(descriptors.size());
    for (const UniqueFd& descriptor : descriptors) numbers.push_back(descriptor.get());
    SendParcel(link, std::string(kKeepPacket) + name, numbers);
  }
}

}  // namespace agentjail
