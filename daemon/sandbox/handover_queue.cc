#include "daemon/sandbox/handover_queue.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <memory>

#include "base/socket_calls.h"

namespace agentjail {

bool HasHandover(int socket) {
  pollfd watched{.fd = socket, .events = POLLIN};
  return poll(&watched, 1, 0) == 1;
}

#ifdef __linux__

void TakeHandover(int socket, const std::function<void(Parcel)>& keep) {
  const auto discard = [](const int* from) { recv(*from, nullptr, 0, MSG_DONTWAIT); };
  const std::unique_ptr<const int, decltype(discard)> afterwards(&socket, discard);
  keep(ReceiveWithDescriptors(socket, kMaxParcelBytes, MSG_PEEK | MSG_CMSG_CLOEXEC));
}

#else

// A peek gives no descriptors here.
void TakeHandover(int socket, const std::function<void(Parcel)>& keep) {
  Parcel parcel = ReceiveWithDescriptors(socket, kMaxParcelBytes, 0);
  for (const UniqueFd& each : parcel.descriptors) fcntl(each.get(), F_SETFD, FD_CLOEXEC);
  keep(std::move(parcel));
}

#endif

}  // namespace agentjail
