#include "daemon/network/egress.h"

#include "base/error.h"
#include "daemon/agents/renewal.h"
#include "daemon/approvals/approvals.h"
#include "daemon/host/event_loop.h"
#include "daemon/network/page_port.h"
#include "daemon/network/proxy_client.h"
#include "daemon/network/registry.h"
#include "daemon/network/sockets.h"
#include "policy/network/host_pattern.h"

namespace agentjail::net {
namespace {

constexpr auto kConnectLimit = std::chrono::seconds(60);
constexpr auto kNoLimit = std::chrono::hours(24 * 365);
constexpr auto kLookupBesideProxy = std::chrono::seconds(1);
constexpr int kProxyLoginRequired = 407;

std::string NameOf(const Destination& destination) {
  return FormatHostPort(destination.host, destination.port);
}

std::string DescribeFailure(const std::exception& error) {
  // Asio's own text ends with a source location.
  const auto* system = dynamic_cast<const boost::system::system_error*>(&error);
  return system != nullptr ? system->code().message() : error.what();
}

HostVerdict Approved() {
  return {.allowed = true,
          .rule = "network/approved",
          .source = "network.unlisted",
          .reason = "the user approved it"};
}

Task<> ResolveInto(Resolver& resolver, const std::string& host, ResolvedHost& resolved) {
  resolved = co_await resolver.Resolve(host);
}

}  // namespace

// One connection being made.
struct Egress::Route {
  Destination destination;
  HostVerdict verdict;
  Journal::Details details;
  std::optional<Socket> socket;
};

Egress::Egress(const Executor& executor, std::shared_ptr<const Spec> spec, AuditSink& audit,
               Approvals& approvals)
    : spec_(std::move(spec)),
      scope_(std::make_shared<Scope>(executor)),
      journal_(std::make_shared<Journal>(audit, spec_->id)),
      resolver_(*scope_),
      approvals_(approvals),
      registries_known_(executor) {}

void Egress::SetSpec(std::shared_ptr<const Spec> spec) {
  spec_ = std::move(spec);
  if (!registries_ || *registries_ == spec_->registry_hosts) return;
  auto amended = std::make_shared<Spec>(*spec_);
  amended->registry_hosts = *registries_;
  spec_ = std::move(amended);
}

Task<HostVerdict> Egress::Decide(std::string host, std::optional<uint16_t> port) {
  const HostVerdict verdict = JudgeHost(*spec_, host, port);
  if ((verdict.allowed && !verdict.monitored) || verdict.rule == kMalformedRule) co_return verdict;
  // It may be the user's npm registry, which is only now worth the time to ask for.
  if (!UsesRegistryHosts(*spec_) || registries_known_.happened()) co_return verdict;
  if (!std::exchange(registries_asked_, true)) scope_->Spawn(LearnRegistries());
  co_await registries_known_.Wait();
  co_return JudgeHost(*spec_, host, port);
}

Task<HostVerdict> Egress::AskPerson(Destination destination) {
  ApprovalRequest request{.kind = kHostKind, .subject = NameOf(destination)};
  request.reason = "it is not on the allowlist";
  std::shared_ptr<const Ticket> ticket;
  std::string refusal;
  try {
    ticket = approvals_.Ask(*spec_, request);
  } catch (const UserError& error) {
    refusal = error.what();
  }
  if (ticket && ticket->outcome == Outcome::kWaiting) {
    Descriptor settled(scope_->executor(), Duplicate(ticket->settled.get()).release());
    co_await Readable(settled);
  }
  // The policy may have changed meanwhile.
  HostVerdict verdict = JudgeHost(*spec_, destination.host, destination.port);
  if (!IsForAPerson(*spec_, verdict)) co_return verdict;
  if (ticket && ticket->outcome == Outcome::kApproved) {
    approved_.insert(request.subject);
    co_return Approved();
  }
  if (ticket) refusal = ticket->Refusal();
  verdict.reason += ", and " + refusal;
  co_return verdict;
}

Task<> Egress::LearnRegistries() {
  const auto self = shared_from_this();
  const auto hosts = std::make_shared<std::vector<std::string>>();
  const std::function<void()> ask = [spec = spec_, hosts] { *hosts = AskRegistryHosts(*spec); };
  try {
    co_await RunOffThread(ask);
    registries_ = *hosts;
    SetSpec(spec_);
  } catch (const std::exception&) {
    // What the launch knew stands.
  }
  registries_known_.Signal();
}

void Egress::Refuse(const Destination& destination, const HostVerdict& verdict,
                    Journal::Details details) {
  journal_->Judged(NameOf(destination), verdict, std::move(details));
  std::string message = verdict.reason;
  if (!verdict.remedy.empty()) message += "; to allow it, run outside: " + verdict.remedy;
  throw DialRefused(verdict.rule, message);
}

Task<HostVerdict> Egress::Admit(Destination destination) {
  HostVerdict verdict;
  if (destination.chosen_by_user) {
    verdict = JudgeChosenHost(*spec_, destination.host, destination.port);
  } else {
    verdict = co_await Decide(destination.host, destination.port);
  }
  if (IsForAPerson(*spec_, verdict)) verdict = co_await AskPerson(destination);
  if (!verdict.allowed) Refuse(destination, verdict);
  co_return verdict;
}

Task<Socket> Egress::Connect(Destination destination, HostVerdict verdict) {
  const std::string name = NameOf(destination);
  Route route{std::move(destination), std::move(verdict)};
  try {
    co_await scope_->Within(kConnectLimit, FindRoute(route));
    if (!route.socket) {
      throw boost::system::system_error(asio::error::timed_out);
    }
    journal_->Judged(name, route.verdict, route.details);
    co_return std::move(*route.socket);
  } catch (const DialRefused&) {
    throw;
  } catch (const std::exception& error) {
    std::string reason = "cannot reach " + name;
    if (route.details.contains("proxy")) reason += " through the proxy " + route.details["proxy"];
    reason += ": " + DescribeFailure(error);
    if (route.verdict.monitored) journal_->Judged(name, route.verdict);
    journal_->Allowed(kUnreachableRule, name, reason);
    if (route.details.contains("proxy")) throw ProxyFailed(reason);
    throw std::runtime_error(reason);
  }
}

Task<Socket> Egress::Dial(Destination destination) {
  const auto self = shared_from_this();
  destination.host = NormalizeHost(destination.host).value_or(destination.host);
  std::optional<Socket> socket;
  // Inside the scope, so that it ends with the sandbox whoever the caller is.
  co_await scope_->Within(kNoLimit, DialInto(destination, socket));
  if (!socket) throw boost::system::system_error(asio::error::timed_out);
  co_return std::move(*socket);
}

Task<> Egress::DialInto(const Destination& destination, std::optional<Socket>& socket) {
  // The interceptor dials for a connection that was admitted already, so nobody is asked twice.
  HostVerdict verdict = Approved();
  const bool approved = approved_.contains(NameOf(destination)) && !destination.chosen_by_user &&
                        IsForAPerson(*spec_, JudgeHost(*spec_, destination.host, destination.port));
  if (!approved) verdict = co_await Admit(destination);
  socket = co_await Connect(destination, verdict);
}

Task<> Egress::FindRoute(Route& route) {
  while (agents::RenewalMustWait(*spec_, route.destination.host)) {
    co_await Sleep(agents::kRenewalRetry);
  }
  // What must be local cannot be left to a proxy, whose own look-up nobody checks.
  std::optional<Proxy> proxy;
  if (route.verdict.may_be_public) {
    proxy = ChooseProxy(*spec_, route.destination.host, route.destination.port);
  }
  if (proxy) {
    co_await CheckAddressesIfKnown(route);
    route.details["proxy"] = proxy->ToString();
    co_await ConnectThrough(*proxy, route);
  } else {
    co_await ConnectDirectly(route);
  }
}

std::vector<Address> Egress::Permitted(const Route& route, const ResolvedHost& resolved) {
  std::vector<Address> permitted;
  std::optional<HostVerdict> refusal;
  Journal::Details details;
  for (const Address& address : resolved.addresses) {
    const bool own = std::ranges::find(resolved.own, address) != resolved.own.end();
    HostVerdict verdict = JudgeAddress(
        *spec_, route.verdict, {route.destination.host, route.destination.port, address, own});
    if (LeadsToPage(address, route.destination.port)) verdict = PageRefusal();
    if (verdict.allowed) {
      permitted.push_back(address);
    } else if (!refusal) {
      refusal = std::move(verdict);
      details["address"] = address.ToString();
    }
  }
  if (permitted.empty() && refusal) Refuse(route.destination, *refusal, details);
  return permitted;
}

Task<> Egress::ConnectDirectly(Route& route) {
  const ResolvedHost resolved = co_await resolver_.Resolve(route.destination.host);
  if (resolved.addresses.empty()) throw std::runtime_error(resolved.error);
  const std::vector<Address> permitted = Permitted(route, resolved);
  route.socket = co_await ConnectToAny(*scope_, permitted, route.destination.port);
  // This fails if the server has reset the connection already, which the relay will pass on.
  boost::system::error_code gone;
  const Endpoint server = route.socket->remote_endpoint(gone);
  if (!gone) route.details["address"] = AddressOf(server).ToString();
}

// The proxy resolves the name itself, and may be the only one that can. Where this machine can
// too, the proxy must not become a way to addresses that the policy closes.
Task<> Egress::CheckAddressesIfKnown(Route& route) {
  const std::string& host = route.destination.host;
  if (slow_names_.contains(host)) co_return;
  ResolvedHost resolved;
  const bool in_time =
      co_await scope_->Within(kLookupBesideProxy, ResolveInto(resolver_, host, resolved));
  if (!in_time) slow_names_.insert(host);
  for (const Address& address : std::exchange(resolved.addresses, {})) {
    resolved.addresses = {address};
    Permitted(route, resolved);
  }
}

Task<Socket> Egress::ConnectToProxy(const Proxy& proxy) {
  const ResolvedHost resolved = co_await resolver_.Resolve(proxy.host);
  if (resolved.addresses.empty()) throw std::runtime_error(resolved.error);
  Socket socket = co_await ConnectToAny(*scope_, resolved.addresses, proxy.port);
  if (proxy.scheme != Proxy::Scheme::kHttps) co_return socket;
  if (!proxy_tls_) proxy_tls_.emplace(*spec_);
  co_return co_await proxy_tls_->Secure(*scope_, std::move(socket), proxy.host);
}

Task<> Egress::ConnectThrough(const Proxy& proxy, Route& route) {
  Socket socket = co_await ConnectToProxy(proxy);
  if (proxy.scheme == Proxy::Scheme::kSocks) {
    co_await RequestSocksTunnel(socket, proxy, route.destination);
    route.socket = std::move(socket);
    co_return;
  }
  const int status = co_await RequestTunnel(socket, proxy, route.destination);
  if (status / 100 == 2) {
    route.socket = std::move(socket);
    co_return;
  }
  std::string answer = "it answered CONNECT with status " + std::to_string(status);
  const bool wants_login = status == kProxyLoginRequired || status == 401;
  if (wants_login) answer += "; put the right credentials in its URL as user:password@";
  const bool may_forward = status / 100 == 4 || status == 501;
  if (wants_login || !may_forward || route.destination.port == 443) {
    throw std::runtime_error(answer);
  }
  socket = co_await ConnectToProxy(proxy);
  auto pair = ConnectedPair(scope_->executor());
  const std::string name = NameOf(route.destination);
  const std::string reason =
      "the proxy " + proxy.ToString() + " takes only plain HTTP for " + name + ": " + answer;
  scope_->Spawn(ForwardRequests(
      std::move(pair.second), std::move(socket), proxy, route.destination,
      [journal = journal_, name, reason] { journal->Allowed(kUnreachableRule, name, reason); }));
  route.socket = std::move(pair.first);
}

}  // namespace agentjail::net
