#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Which sockets a connection would reach, by their inodes, as the kernel's sock_diag tells.
namespace agentjail::supervisor {

// The daemon's listener for this sandbox, on 127.0.0.1.
struct RelayPort {
  uint16_t port = 0;
  uint32_t inode = 0;
};

// Once the daemon is stopped, anyone may take its port.
bool IsListening(const RelayPort& relay);

in6_addr MappedAddress(uint32_t network_order);

// `address` is IPv6, or IPv4 in its mapped form.
std::vector<uint32_t> TcpListeners(const in6_addr& address, uint16_t port);

// The TCP_* state of a socket; TCP_CLOSE if it has no connection.
int TcpState(int domain, uint32_t inode);

// The kernel reports only the low half of a socket file's inode, and on some file systems not the
// device that stat(2) would. Without a `device`, listeners at other files may be among these.
std::vector<uint32_t> UnixListenersAtFile(uint64_t inode, std::optional<dev_t> device = {});

// `name` starts with a null byte.
std::vector<uint32_t> UnixListenersAtName(std::string_view name);

}  // namespace agentjail::supervisor
