#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "base/unique_fd.h"
#include "client/launcher/linux/supervisor/call.h"

namespace agentjail::supervisor {

// Reaches the socket that a call names in its first argument. Connecting that very one keeps its
// options, its address, its duplicates and its place in an epoll set.
class CallerSockets {
 public:
  CallerSockets();

  // `socket` was just given to the caller. Container runtimes refuse pidfd_getfd, so there a copy
  // is kept until the socket is connected, listens or is closed.
  void Note(const Call& call, int number, UniqueFd socket);
  void Drop(uint32_t inode) { copies_.erase(inode); }

  // Empty if it is out of reach.
  UniqueFd Take(const Call& call, uint32_t inode);

  // Nothing tells when the caller closes its own, and a copy would keep its port taken.
  void DropClosed();

  // Does that now and then. Returns in how many milliseconds to call again, or -1.
  int Tidy();

 private:
  using Clock = std::chrono::steady_clock;
  struct Copy {
    UniqueFd socket;
    std::string link;  // Of the caller's descriptor.
    Clock::time_point made;
  };

  bool may_borrow_;
  std::map<uint32_t, Copy> copies_;  // By inode.
  Clock::time_point tidied_;
};

// `link` is a descriptor's name in /proc.
uint32_t SocketInode(const std::string& link);

bool IsBlocking(const Call& call);
void SetBlocking(int socket, bool blocking);

// Puts `socket` in the place of the caller's, unless it is that very one.
void Replace(const Call& call, int socket);

}  // namespace agentjail::supervisor
