#include "client/launcher/linux/private_network.h"

#include <linux/netlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "base/error.h"
#include "base/unique_fd.h"

namespace agentjail {
namespace {

template <typename Visit>
void ForEachNetlinkMessage(std::string_view bytes, Visit visit) {
  for (nlmsghdr header{}; bytes.size() >= sizeof header;) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.nlmsg_len < sizeof header) return;
    visit(header, bytes.substr(sizeof header));
    bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(header.nlmsg_len), bytes.size()));
  }
}

}  // namespace

// The kernel handles a batch within the write, so every answer is there when it returns.
void SendNetlinkBatch(const v1::NetlinkBatch& batch) {
  const std::string what = batch.protocol() == NETLINK_NETFILTER
                               ? "set up the sandbox's redirection (it needs nftables with NAT)"
                               : "set up the sandbox's routes";
  const UniqueFd netlink(
      Check(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, static_cast<int>(batch.protocol())), what));
  Check(send(netlink.get(), batch.messages().data(), batch.messages().size(), 0), what);

  int awaited = 0;
  ForEachNetlinkMessage(batch.messages(), [&](const nlmsghdr& header, std::string_view) {
    awaited += (header.nlmsg_flags & NLM_F_ACK) != 0 ? 1 : 0;
  });
  char answers[8192];
  for (ssize_t size = 0; (size = recv(netlink.get(), answers, sizeof answers, MSG_DONTWAIT)) > 0;) {
    ForEachNetlinkMessage({answers, static_cast<size_t>(size)},
                          [&](const nlmsghdr& header, std::string_view body) {
                            int error = 0;
                            if (header.nlmsg_type != NLMSG_ERROR || body.size() < sizeof error)
                              return;
                            std::memcpy(&error, body.data(), sizeof error);
                            if (error != 0)
                              throw std::system_error(-error, std::generic_category(), what);
                            --awaited;
                          });
  }
  if (awaited > 0) throw std::system_error(ENOMSG, std::generic_category(), what);
}

void BringUpLoopback() {
  const UniqueFd control(Check(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", sizeof "lo");
  loopback.ifr_flags = IFF_UP;
  Check(ioctl(control.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback interface");
}

}  // namespace agentjail
