#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/network/async.h"
#include "policy/network/address.h"

namespace agentjail::net {

struct ResolvedHost {
  std::vector<Address> addresses;  // In the host's order of preference.
  std::vector<Address> own;        // This machine's.
  std::string error;               // Why there are no addresses.
};

// Looks names up as any program on the host would: /etc/hosts, its resolver, mDNS and the rest.
class Resolver {
 public:
  explicit Resolver(Scope& scope) : scope_(scope) {}

  // `host` is normalised, and has been allowed.
  Task<ResolvedHost> Resolve(std::string host);

 private:
  struct Lookup;
  static Task<> Run(std::string host, std::shared_ptr<Lookup> lookup, std::shared_ptr<int> running);

  Scope& scope_;
  std::map<std::string, std::shared_ptr<Lookup>> lookups_;
  std::shared_ptr<int> running_ = std::make_shared<int>(0);
};

// Connects to whichever address answers first, starting on the next whenever one fails or is slow.
Task<Socket> ConnectToAny(Scope& scope, std::vector<Address> addresses, uint16_t port);

}  // namespace agentjail::net
