#pragma once

#include <netinet/in.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/launcher/linux/supervisor/caller_sockets.h"
#include "client/launcher/linux/supervisor/domains.h"
#include "client/launcher/linux/supervisor/listeners.h"

namespace agentjail::supervisor {

// Makes every socket and every connection. A connection reaches a server of the sandbox's own or a
// granted Unix socket; any other goes to the daemon, which is told where it was meant to go.
class SocketCalls {
 public:
  SocketCalls(const v1::Confinement& confinement, RelayPort relay)
      : confinement_(confinement), supervision_(confinement.supervision()), relay_(relay) {}

  // Returns false for any other call.
  bool Serve(const Call& call, const Rights& rights);

  // Returns in how many milliseconds to do so again, or -1.
  int Tidy() { return callers_.Tidy(); }

 private:
  struct Kind {
    int domain;
    int type;
    int protocol;
  };
  struct Made {
    Kind kind;
    bool used = false;         // A connection was started,
    bool in_progress = false;  // and connect(2) has yet to say how that went.
  };
  struct Server {
    pid_t process;
    std::vector<pid_t> roots;  // Of the domains that hold it.
  };

  void Make(const Call& call, const Rights& rights);
  void MakePair(const Call& call) const;
  void NoteListener(const Call& call, const Rights& rights);
  void Connect(const Call& call, const Rights& rights);
  void ConnectUnix(const Call& call, const Rights& rights, uint32_t inode, std::string address);
  void ConnectIp(const Call& call, const Rights& rights, uint32_t inode,
                 const std::string& address);
  void ConnectToRelay(const Call& call, int socket, const Kind& kind, const in6_addr& address,
                      uint16_t port) const;

  // The caller's IP socket, or a new one to take its place. Empty if the call was answered.
  UniqueFd SocketToConnect(const Call& call, const Rights& rights, uint32_t inode);
  UniqueFd NewSocket(const Kind& kind, const Rights& rights, int flags) const;
  bool HasHostNetwork(const Rights& rights) const;

  // The server, if each of `listeners` is the caller's to reach.
  const Server* OwnServer(const std::vector<uint32_t>& listeners, const Rights& rights) const;

  const v1::Confinement& confinement_;
  const v1::Supervision& supervision_;
  RelayPort relay_;
  CallerSockets callers_;
  std::map<uint32_t, Made> made_;  // By inode, like the next.
  std::map<uint32_t, Server> servers_;
};

}  // namespace agentjail::supervisor
