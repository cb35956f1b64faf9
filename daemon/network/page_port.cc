#include "daemon/network/page_port.h"

#include <atomic>

namespace agentjail::net {
namespace {

std::atomic<uint16_t> page_port = 0;

}  // namespace

PagePort::PagePort(uint16_t port) { page_port = port; }
PagePort::~PagePort() { page_port = 0; }

bool IsPagePort(uint16_t port) { return port != 0 && port == page_port; }

bool LeadsToPage(const Address& address, uint16_t port) {
  return IsPagePort(port) && address.Classify() == AddressClass::kLoopback;
}

HostVerdict PageRefusal() {
  return {.rule = "network/own-page",
          .source = "built-in",
          .reason = "this port serves agentjail's own page, which no sandbox may reach"};
}

}  // namespace agentjail::net
