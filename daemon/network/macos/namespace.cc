#include "daemon/network/namespace.h"

#include "base/descriptors.h"
#include "base/error.h"
#include "daemon/network/listen_reports.h"
#include "daemon/network/redirect.h"

// macOS has one network. No seatbelt launch asks for what only a private one needs.
namespace agentjail::net {
namespace {

[[noreturn]] void RefusePrivateNetwork() {
  throw UserError("a private network needs Linux; on macOS, traffic goes through the proxy");
}

}  // namespace

UniqueFd Namespace::OpenSocket(int domain, int type, int protocol) const {
  if (user_ || network_) RefusePrivateNetwork();
  UniqueFd socket = agentjail::OpenSocket(domain, type, Blocking::kNo, protocol);
  Check(socket.get(), "open", "a socket");
  return socket;
}

void Namespace::Send(const NetlinkBatch&) const { RefusePrivateNetwork(); }

ListenerScanner::ListenerScanner(const Namespace&) { RefusePrivateNetwork(); }
std::vector<ListeningSocket> ListenerScanner::Scan() const { RefusePrivateNetwork(); }

const std::vector<NetlinkBatch>& RedirectIpv4() { RefusePrivateNetwork(); }
const std::vector<NetlinkBatch>& RedirectIpv6() { RefusePrivateNetwork(); }
Task<> ServeListenReports(UniqueFd, std::function<void()>) { RefusePrivateNetwork(); }

}  // namespace agentjail::net
