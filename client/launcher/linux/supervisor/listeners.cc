#include "client/launcher/linux/supervisor/listeners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include <cstring>

#include "base/unique_fd.h"
#include "client/launcher/linux/supervisor/call.h"

namespace agentjail::supervisor {
namespace {

template <typename Query, typename Visitor>
void DumpSockets(const Query& query, const Visitor& visit) {
  const UniqueFd link(Require(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)));
  const struct {
    nlmsghdr header;
    Query body;
  } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP}, query};
  Require(send(link.get(), &request, sizeof request, 0));
  for (;;) {
    alignas(nlmsghdr) char buffer[32768];
    long size = Require(recv(link.get(), buffer, sizeof buffer, 0));
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer); NLMSG_OK(message, size);
         message = NLMSG_NEXT(message, size)) {
      // A kernel without the module lists nothing, and so nothing can be reached.
      if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR) return;
      visit(*message);
    }
  }
}

// Those whose attribute of that `type` is one that `matches`.
template <typename Predicate>
std::vector<uint32_t> UnixListenersWith(uint32_t shown, int type, const Predicate& matches) {
  std::vector<uint32_t> found;
  const unix_diag_req query{
      .sdiag_family = AF_UNIX, .udiag_states = 1 << TCP_LISTEN, .udiag_show = shown};
  DumpSockets(query, [&](nlmsghdr& message) {
    auto* entry = static_cast<unix_diag_msg*>(NLMSG_DATA(&message));
    long size = static_cast<long>(message.nlmsg_len - NLMSG_LENGTH(sizeof *entry));
    for (auto* part = reinterpret_cast<rtattr*>(entry + 1); RTA_OK(part, size);
         part = RTA_NEXT(part, size)) {
      const std::string_view value(static_cast<char*>(RTA_DATA(part)), RTA_PAYLOAD(part));
      if (part->rta_type == type && matches(value)) found.push_back(entry->udiag_ino);
    }
  });
  return found;
}

}  // namespace

in6_addr MappedAddress(uint32_t network_order) {
  in6_addr address{};
  address.s6_addr16[5] = 0xffff;
  address.s6_addr32[3] = network_order;
  return address;
}

bool IsListening(const RelayPort& relay) {
  return TcpListeners(MappedAddress(htonl(INADDR_LOOPBACK)), relay.port) ==
         std::vector{relay.inode};
}

std::vector<uint32_t> TcpListeners(const in6_addr& address, uint16_t port) {
  const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&address);
  std::vector<uint32_t> found;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    if (family == AF_INET && !is_v4) continue;
    const inet_diag_req_v2 query{
        .sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN};
    DumpSockets(query, [&](nlmsghdr& message) {
      const auto& entry = *static_cast<inet_diag_msg*>(NLMSG_DATA(&message));
      const size_t size = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
      const auto bound_to = [&](const in6_addr& other) {
        return std::memcmp(entry.id.idiag_src, std::end(other.s6_addr) - size, size) == 0;
      };
      if (ntohs(entry.id.idiag_sport) == port && (bound_to(address) || bound_to(in6addr_any) ||
                                                  (is_v4 && bound_to(MappedAddress(INADDR_ANY))))) {
        found.push_back(entry.idiag_inode);
      }
    });
  }
  return found;
}

int TcpState(int domain, uint32_t inode) {
  int state = TCP_CLOSE;
  const inet_diag_req_v2 query{.sdiag_family = static_cast<uint8_t>(domain),
                               .sdiag_protocol = IPPROTO_TCP,
                               .idiag_states = ~(1U << TCP_TIME_WAIT)};
  DumpSockets(query, [&](nlmsghdr& message) {
    const auto& entry = *static_cast<inet_diag_msg*>(NLMSG_DATA(&message));
    if (entry.idiag_inode == inode) state = entry.idiag_state;
  });
  return state;
}

std::vector<uint32_t> UnixListenersAtFile(uint64_t inode, std::optional<dev_t> device) {
  return UnixListenersWith(UDIAG_SHOW_VFS, UNIX_DIAG_VFS, [&](std::string_view value) {
    unix_diag_vfs file{};
    value.copy(reinterpret_cast<char*>(&file), sizeof file);
    if (!device) return file.udiag_vfs_ino == static_cast<uint32_t>(inode);
    return file.udiag_vfs_ino == inode &&
           *device == makedev(file.udiag_vfs_dev >> 20, file.udiag_vfs_dev & 0xfffff);
  });
}

std::vector<uint32_t> UnixListenersAtName(std::string_view name) {
  return UnixListenersWith(UDIAG_SHOW_NAME, UNIX_DIAG_NAME,
                           [&](std::string_view value) { return value == name; });
}

}  // namespace agentjail::supervisor
