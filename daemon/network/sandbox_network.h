#pragma once

#include <memory>
#include <string>

#include "daemon/network/acceptor.h"
#include "daemon/network/egress.h"
#include "daemon/network/name_server.h"
#include "daemon/network/port_bridge.h"
#include "daemon/network/relay.h"
#include "daemon/sandbox/companion.h"

namespace agentjail::net {

// Everything that serves one sandbox's network. Its tasks keep it alive.
class SandboxNetwork : public std::enable_shared_from_this<SandboxNetwork> {
 public:
  struct Parts {
    AuditSink& audit;
    Approvals& approvals;
    std::shared_ptr<Interceptor> interceptor;  // May be null.
    std::string scratch_directory;
    bool resumed = false;
    std::string loopback_key;
  };

  SandboxNetwork(const Executor& executor, const std::shared_ptr<const Spec>& spec, Parts parts);
  ~SandboxNetwork();

  void Start(const std::shared_ptr<const Spec>& spec, Descriptors descriptors);
  void Update(const std::shared_ptr<const Spec>& spec);

  // The sandbox has ended. What it sent last still gets some time to arrive.
  void Drain();
  void Close();

 private:
  void ReopenMissing(Descriptors& descriptors);
  void ServeListener(const std::string& name, UniqueFd listener);
  Task<> ServeNamed(std::string name, Socket client);
  Task<> ServeRedirected(Socket client);
  Task<> ServeSupervised(Socket client);
  Task<> Forward(Socket client, Address address, uint16_t port);
  void RedirectIpv6IfNeeded();
  void StopServices();

  Parts parts_;
  std::shared_ptr<Scope> services_;  // Listeners and the like; connections are the egress's.
  std::shared_ptr<Egress> egress_;
  Namespace inside_;
  Acceptor acceptor_;
  NameServer names_;
  Relay relay_;
  PortBridge ports_;
  bool bridges_ports_ = false;
  bool redirects_ipv4_ = false;
  bool redirects_ipv6_ = false;
  bool stopped_ = false;
};

}  // namespace agentjail::net
