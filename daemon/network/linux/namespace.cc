#include "daemon/network/namespace.h"

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cstring>

#include "base/error.h"

namespace agentjail::net {
namespace {

constexpr size_t kNetlinkBuffer = 32768;

struct SocketOrder {
  int user, network, domain, type, protocol;
  int result = -1;
  int error = 0;
};

// Runs in a child that shares the daemon's memory and descriptors, while its parent waits.
__attribute__((no_sanitize("address", "thread"))) int FillSocketOrder(void* argument) {
  auto& order = *static_cast<SocketOrder*>(argument);
  if (syscall(SYS_setns, order.user, CLONE_NEWUSER) == 0 &&
      syscall(SYS_setns, order.network, CLONE_NEWNET) == 0) {
    order.result = static_cast<int>(syscall(SYS_socket, order.domain, order.type, order.protocol));
  }
  order.error = errno;
  return 0;
}

int CollectListener(const nlmsghdr* header, void* found) {
  const auto& entry = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(header));
  Address::Bytes bytes;
  std::memcpy(bytes.data(), entry.id.idiag_src, bytes.size());
  Address address =
      entry.idiag_family == AF_INET ? Address::V4(ntohl(entry.id.idiag_src[0])) : Address(bytes);
  if (address == Address::V4(INADDR_ANY)) address = Loopback4();
  if (address == Address(Address::Bytes{})) address = Loopback6();
  if (address == Loopback4() || address == Loopback6()) {
    static_cast<std::vector<ListeningSocket>*>(found)->push_back(
        {address, ntohs(entry.id.idiag_sport), entry.idiag_inode});
  }
  return MNL_CB_OK;
}

// The kernel answers before `send` or `recv` returns, so nothing here waits.
void ReadNetlinkReplies(int socket, mnl_cb_t on_message, void* context) {
  alignas(nlmsghdr) char buffer[kNetlinkBuffer];
  while (true) {
    const ssize_t size = recv(socket, buffer, sizeof buffer, 0);
    if (size == -1 && errno == EAGAIN) return;
    Check(mnl_cb_run(buffer, Check(size, "read", "netlink"), 0, 0, on_message, context), "netlink");
  }
}

}  // namespace

UniqueFd Namespace::OpenSocket(int domain, int type, int protocol) const {
  type |= SOCK_CLOEXEC | SOCK_NONBLOCK;
  if (!network_) return UniqueFd(Check(socket(domain, type, protocol), "open", "a socket"));
  // A process with threads cannot join a user namespace. This child costs far less than a fork,
  // and having no exit signal, it is seen by no other wait.
  SocketOrder order{user_.get(), network_.get(), domain, type, protocol};
  std::vector<char> stack(65536);
  const pid_t child = Check(clone(FillSocketOrder, stack.data() + stack.size(),
                                  CLONE_VM | CLONE_FILES | CLONE_VFORK, &order),
                            "start", "a helper in the sandbox's network");
  waitpid(child, nullptr, __WCLONE);
  errno = order.error;
  return UniqueFd(Check(order.result, "open", "a socket in the sandbox's network"));
}

void Namespace::Send(const NetlinkBatch& batch) const {
  const UniqueFd socket = OpenSocket(AF_NETLINK, SOCK_RAW, batch.protocol);
  Check(send(socket.get(), batch.messages.data(), batch.messages.size(), 0), "write", "netlink");
  ReadNetlinkReplies(socket.get(), nullptr, nullptr);
}

ListenerScanner::ListenerScanner(const Namespace& where)
    : socket_(where.OpenSocket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG)) {}

std::vector<ListeningSocket> ListenerScanner::Scan() const {
  std::vector<ListeningSocket> found;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    if (family == AF_INET6 && !HasIpv6()) continue;
    const struct {
      nlmsghdr header;
      inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN}};
    Check(send(socket_.get(), &request, sizeof request, 0), "list", "listening sockets");
    ReadNetlinkReplies(socket_.get(), CollectListener, &found);
  }
  return found;
}

}  // namespace agentjail::net
