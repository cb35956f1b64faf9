#pragma once

#include <cstdint>

#include "policy/network/judge_host.h"

// The port of `agentjailctl ui`, which no policy opens to a sandbox. Safe to call from any thread.
namespace agentjail::net {

// Marks a port of this machine's loopback as the page's for as long as it lives. One at a time.
class PagePort {
 public:
  explicit PagePort(uint16_t port);
  PagePort(const PagePort&) = delete;
  ~PagePort();
};

bool IsPagePort(uint16_t port);
bool LeadsToPage(const Address& address, uint16_t port);
HostVerdict PageRefusal();

}  // namespace agentjail::net
