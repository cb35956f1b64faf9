#pragma once

#include <optional>
#include <string>

#include "base/unique_fd.h"
#include "daemon/network/egress.h"
#include "daemon/network/sockets.h"
#include "policy/network/name_table.h"

namespace agentjail::net {

// Answers a sandbox's DNS queries from the policy alone: none of them leaves the machine.
class NameServer {
 public:
  // Keeps its names in `directory`, and with `resumed` starts from those that are there.
  NameServer(Scope& services, Egress& egress, std::string directory, bool resumed);

  Task<> ServeDatagrams(UniqueFd socket);
  Task<> ServeStream(Socket client);

  std::optional<std::string> NameOf(const Address& address) const { return names_.NameOf(address); }

  // The sandbox has ended, and its directory is about to be removed.
  void StopSaving() { directory_.clear(); }

 private:
  Task<> AnswerDatagram(std::shared_ptr<Descriptor> socket, Endpoint client, std::string message);
  Task<> AnswerNext(Socket& client);
  Task<std::string> Answer(std::string message);
  std::optional<Address> Assign(const std::string& name);

  Scope& services_;
  Egress& egress_;
  std::string directory_;
  NameTable names_;
  int waiting_ = 0;
};

}  // namespace agentjail::net
