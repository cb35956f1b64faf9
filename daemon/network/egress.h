#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "daemon/network/async.h"
#include "daemon/network/dialer.h"
#include "daemon/network/journal.h"
#include "daemon/network/proxy_tls.h"
#include "daemon/network/resolver.h"
#include "policy/network/judge_host.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail {
class Approvals;
}

namespace agentjail::net {

// Whether `network.unlisted: ask` leaves this refusal to a person.
inline bool IsForAPerson(const Spec& spec, const HostVerdict& verdict) {
  return !verdict.allowed && verdict.rule == kHostUnlistedRule && spec.policy->network.ask_unlisted;
}

// Decides where one sandbox may connect, and connects there.
class Egress : public Dialer, public std::enable_shared_from_this<Egress> {
 public:
  Egress(const Executor& executor, std::shared_ptr<const Spec> spec, AuditSink& audit,
         Approvals& approvals);

  const Spec& spec() const { return *spec_; }
  void SetSpec(std::shared_ptr<const Spec> spec);
  Journal& journal() { return *journal_; }

  // Holds the sandbox's connections.
  Scope& scope() { return *scope_; }

  // The one decision about a host, for a look-up (no port) and a connection alike. It may wait,
  // and may be asked more than once for one connection. It records nothing.
  Task<HostVerdict> Decide(std::string host, std::optional<uint16_t> port);

  // The two halves of Dial, for a caller that has work to do in between. Under
  // `network.unlisted: ask`, Admit holds the connection for a person.
  Task<HostVerdict> Admit(Destination destination);
  Task<Socket> Connect(Destination destination, HostVerdict verdict);

  Task<Socket> Dial(Destination destination) override;

  // Records the refusal, and throws DialRefused.
  [[noreturn]] void Refuse(const Destination& destination, const HostVerdict& verdict,
                           Journal::Details details = {});

 private:
  struct Route;

  Task<HostVerdict> AskPerson(Destination destination);
  Task<> LearnRegistries();
  Task<> DialInto(const Destination& destination, std::optional<Socket>& socket);
  Task<> FindRoute(Route& route);
  Task<> ConnectDirectly(Route& route);
  Task<> ConnectThrough(const Proxy& proxy, Route& route);
  Task<> CheckAddressesIfKnown(Route& route);
  Task<Socket> ConnectToProxy(const Proxy& proxy);
  std::vector<Address> Permitted(const Route& route, const ResolvedHost& resolved);

  std::shared_ptr<const Spec> spec_;
  std::shared_ptr<Scope> scope_;
  std::shared_ptr<Journal> journal_;
  Resolver resolver_;
  std::optional<ProxyTls> proxy_tls_;
  std::set<std::string> slow_names_;  // Only the proxy resolves these in good time.

  Approvals& approvals_;
  std::set<std::string> approved_;  // Where a person has let a connection through.

  bool registries_asked_ = false;
  Event registries_known_;
  std::optional<std::vector<std::string>> registries_;
};

}  // namespace agentjail::net
