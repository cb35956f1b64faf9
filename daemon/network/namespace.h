#pragma once

#include <cstdint>
#include <vector>

#include "base/unique_fd.h"
#include "policy/network/address.h"
#include "policy/spec.h"

namespace agentjail::net {

// Where sockets are made: a sandbox's network namespace, or by default the daemon's own. A socket
// stays in the namespace that it was made in, whoever holds it.
class Namespace {
 public:
  Namespace() = default;
  Namespace(UniqueFd user, UniqueFd network)
      : user_(std::move(user)), network_(std::move(network)) {}

  // Non-blocking and close-on-exec.
  UniqueFd OpenSocket(int domain, int type, int protocol = 0) const;

  // Throws std::system_error, with EADDRINUSE if the port is taken.
  UniqueFd Listen(const Address& address, uint16_t port, int type) const;

  // Throws if the kernel refuses any of the messages.
  void Send(const NetlinkBatch& batch) const;

 private:
  UniqueFd user_;
  UniqueFd network_;
};

struct ListeningSocket {
  Address loopback;  // The address at which a local client reaches it.
  uint16_t port = 0;
  uint32_t inode = 0;
};

// Tells which TCP sockets of one namespace listen on loopback, or on every address.
class ListenerScanner {
 public:
  explicit ListenerScanner(const Namespace& where);
  std::vector<ListeningSocket> Scan() const;

 private:
  UniqueFd socket_;
};

const Address& Loopback4();
const Address& Loopback6();

// Whether new namespaces get ::1. Safe on any thread.
bool HasIpv6();

}  // namespace agentjail::net
