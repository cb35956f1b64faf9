#pragma once

#include <memory>
#include <string>

#include "daemon/network/async.h"
#include "policy/spec.h"

struct ssl_ctx_st;

namespace agentjail::net {

// TLS to an https:// proxy.
class ProxyTls {
 public:
  // Trusts the system's roots, network.ca_file and the launch's own certificate variables.
  explicit ProxyTls(const Spec& spec);

  // Verifies that `socket` leads to `host`. Returns a plain socket, whose bytes a task in `scope`
  // carries over the secured one.
  Task<Socket> Secure(Scope& scope, Socket socket, std::string host) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace agentjail::net
