#pragma once

#include <netinet/in.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/launcher/linux/supervisor/domains.h"
#include "client/launcher/linux/supervisor/listeners.h"

namespace agentjail::supervisor {

// Makes every socket and every connection. A connection reaches a server of the sandbox's own or a
// granted Unix socket; any other goes to the daemon, which is told where it was meant to go.
class SocketCalls {
 public:
  SocketCalls(const v1::Confinement& confinement, Door door)
      : confinement_(confinement), supervision_(confinement.supervision()), door_(door) {}

  // Returns false for any other call.
  bool Serve(const Call& call, const Rights& rights);

 private:
  struct Kind {
    int domain;
    int type;
    int protocol;
  };
  struct Server {
    pid_t process;
    std::vector<pid_t> roots;  // Of the domains that hold it.
  };

  void Make(const Call& call, const Rights& rights);
  void MakePair(const Call& call) const;
  void NoteListener(const Call& call, const Rights& rights);
  void Connect(const Call& call, const Rights& rights);
  void ConnectUnix(const Call& call, const Rights& rights, const Kind& kind, std::string address);
  void ConnectIp(const Call& call, const Rights& rights, const Kind& kind,
                 const std::string& address);
  void ConnectToDoor(const Call& call, int socket, const Kind& kind, const in6_addr& address,
                     uint16_t port) const;
  UniqueFd NewSocket(const Kind& kind, const Rights& rights, int flags) const;
  bool HasHostNetwork(const Rights& rights) const;

  // The server, if each of `listeners` is the caller's to reach.
  const Server* OwnServer(const std::vector<uint32_t>& listeners, const Rights& rights) const;

  const v1::Confinement& confinement_;
  const v1::Supervision& supervision_;
  Door door_;
  std::map<uint32_t, Kind> made_;  // By inode, like the next.
  std::map<uint32_t, Server> servers_;
};

}  // namespace agentjail::supervisor
