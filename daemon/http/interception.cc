#include "daemon/http/interception.h"

#include <algorithm>
#include <boost/asio/this_coro.hpp>
#include <set>

#include "base/browser.h"
#include "daemon/http/browser.h"
#include "daemon/http/relay/connection.h"
#include "daemon/http/relay/http1_parser.h"
#include "daemon/http/request_rules.h"
#include "daemon/http/tls/authority.h"
#include "daemon/http/tls/trust.h"
#include "daemon/network/interceptor.h"
#include "policy/network/judge_host.h"

namespace agentjail {

using boost::asio::awaitable;
using boost::asio::ip::tcp;

namespace {

using Protocols = std::vector<std::string>;

constexpr std::chrono::minutes kLoginLifetime(1);
constexpr std::chrono::seconds kMissingLoginLifetime(10);

bool IsHttpProtocol(const std::string& name) {
  return name == "h2" || name == "http/1.1" || name == "http/1.0";
}

bool IsStale(const Credential& credential) {
  return std::chrono::steady_clock::now() >= credential.stale_at;
}

class HttpInterceptor : public Interceptor, public std::enable_shared_from_this<HttpInterceptor> {
 public:
  HttpInterceptor(Interception plan, const Host& host, AuditSink& audit)
      : plan_(std::move(plan)),
        host_(host),
        traffic_{.audit = audit, .credentials = std::move(plan_.credentials)} {}

  void Configure(std::shared_ptr<const Spec> spec, std::shared_ptr<Dialer> dialer) override {
    traffic_.spec = std::move(spec);
    dialer_ = std::move(dialer);
    // After a restart the plan follows today's policy, and the sandbox that of its launch.
    plan_.trusted = plan_.trusted && HasTrustFiles(*traffic_.spec);
  }

  bool Limits(const Destination& destination) const override {
    return HasRequestRules(Settings(), destination.host, destination.port);
  }

  bool Wants(const Destination& destination, bool tls) const override {
    if (Limits(destination)) return true;
    const Peer peer{destination.host, destination.port, tls};
    if (tls && !plan_.trusted) return false;
    if (IsInterceptedProvider(*traffic_.spec, peer.host, peer.port)) return true;
    if (tls && StaysEncrypted(peer)) return false;
    if (Settings().tunnel && (!tls || Settings().tunnel_mitm)) return true;
    return std::ranges::any_of(traffic_.credentials,
                               [&](const Credential& one) { return IsFor(one, peer); });
  }

  awaitable<void> ServeListener(std::string name, tcp::socket client) override {
    const auto connection = std::make_shared<Connection>(std::move(client));
    const bool gateway = name == kGatewayListener && plan_.gateway;
    return Supervise(shared_from_this(), connection,
                     gateway ? ServeGateway(*connection) : ServeBrowser(*connection));
  }

  awaitable<void> Serve(Destination destination, bool tls, tcp::socket client) override {
    const auto connection = std::make_shared<Connection>(std::move(client));
    connection->route.peer = {destination.host, destination.port, tls};
    return Supervise(
        shared_from_this(), connection,
        tls ? ServeTls(*connection, destination) : ServePlain(*connection, destination));
  }

  void Close() override {
    closed_ = true;
    for (const auto& connection : connections_) connection->Close();
  }

 private:
  const NetworkPolicy& Settings() const { return traffic_.spec->policy->network; }

  bool StaysEncrypted(const Peer& peer) const {
    return std::ranges::any_of(Settings().tunnel_passthrough, [&](const Entry& entry) {
      const auto pattern = TryParseHostPattern(entry.value);
      return pattern && pattern->Matches(peer.host, peer.port);
    });
  }

  void Record(const Connection& connection, const char* verdict, const char* rule,
              std::string reason) {
    RecordConnection(traffic_, connection.route.peer, verdict, rule, std::move(reason));
  }

  // The boundary of a connection: whatever fails ends this one alone.
  static awaitable<void> Supervise(std::shared_ptr<HttpInterceptor> self,
                                   std::shared_ptr<Connection> connection, awaitable<void> work) {
    if (self->closed_) co_return;
    // Close ends the work. A cancelled wait would leave the connection's other coroutines behind.
    co_await boost::asio::this_coro::reset_cancellation_state(boost::asio::disable_cancellation());
    self->connections_.insert(connection);
    try {
      co_await std::move(work);
      connection->Close();
    } catch (const TlsError& error) {
      self->Record(*connection, "deny", kMalformedRule, std::string("TLS failed: ") + error.what());
      connection->Close();
    } catch (const std::exception&) {
      connection->Reset();
    }
    self->connections_.erase(connection);
  }

  awaitable<void> Dial(Connection& connection, Destination destination) {
    try {
      tcp::socket socket = co_await dialer_->Dial(destination);
      if (connection.closed()) throw std::runtime_error("the sandbox has ended");
      connection.server.emplace(std::move(socket));
    } catch (const DialRefused& refusal) {
      connection.route.failure = Refusal{403, refusal.rule(), refusal.what()};
    } catch (const ProxyFailed& failure) {
      // The client knows of no proxy, so a reset would blame the server.
      connection.route.failure = Refusal{502, kUpstreamRule, failure.what()};
    }
  }

  // A sandbox has one thread at a time for work that blocks, however many connections it opens.
  awaitable<void> RunBlocking(Connection& connection, std::function<void()> work) {
    blocking_work_ = true;
    std::exception_ptr error;
    try {
      co_await connection.RunOffThread(work);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    blocking_work_ = false;
    for (const auto& waiting : connections_) waiting->Notify();
    if (error) std::rethrow_exception(error);
  }

  awaitable<void> LoadRoots(Connection& connection) {
    while (!verifying_ && blocking_work_) co_await connection.Changed();
    if (verifying_) co_return;
    const auto made = std::make_shared<std::shared_ptr<SSL_CTX>>();
    const std::function<void()> work = [made, roots = plan_.roots] {
      *made = VerifyingContext(*roots);
    };
    co_await RunBlocking(connection, work);
    verifying_ = *made;
  }

  // Returns the protocol that the server chose. One that is not verified gets no byte.
  awaitable<std::string> Secure(Connection& connection, Protocols protocols) {
    if (!connection.server) co_return std::string();
    co_await LoadRoots(connection);
    const std::string& host = connection.route.peer.host;
    try {
      co_return co_await connection.server->ConnectTls(verifying_.get(), host, protocols);
    } catch (const TlsError& error) {
      std::string reason = "TLS to " + host + " failed: " + error.what();
      if (reason.find("issuer") != reason.npos || reason.find("self") != reason.npos) {
        reason += "; if it uses your company's CA, set network.ca_file in the policy";
      }
      connection.route.failure = Refusal{502, kUpstreamRule, reason};
    }
    connection.server.reset();
    co_return std::string();
  }

  awaitable<void> FetchLogins(Connection& connection) {
    for (Credential& credential : traffic_.credentials) {
      if (!credential.fetch || !IsFor(credential, connection.route.peer)) continue;
      while (IsStale(credential) && blocking_work_) co_await connection.Changed();
      if (!IsStale(credential)) continue;
      const auto login = std::make_shared<Login>();
      const std::function<void()> work = [login, fetch = credential.fetch, spec = traffic_.spec] {
        *login = fetch(*spec);
      };
      try {
        co_await RunBlocking(connection, work);
        credential.login = *login;
        credential.stale_at = std::chrono::steady_clock::now() + kLoginLifetime;
      } catch (const std::exception& error) {
        if (connection.closed()) throw;
        credential.login = {};
        credential.problem = error.what();
        credential.stale_at = std::chrono::steady_clock::now() + kMissingLoginLifetime;
      }
    }
  }

  awaitable<void> ConnectToProvider(Connection& connection) {
    const Peer& peer = connection.route.peer;
    const Destination destination{peer.host, peer.port, traffic_.spec->provider.base_url_is_custom};
    const Protocols protocols(1, "http/1.1");
    try {
      co_await Dial(connection, destination);
      if (peer.tls) co_await Secure(connection, protocols);
    } catch (const std::exception& error) {
      connection.server.reset();
      connection.route.failure =
          Refusal{502, kUpstreamRule,
                  "cannot reach " + FormatHostPort(peer.host, peer.port) + ": " + error.what()};
    }
  }

  awaitable<void> ServeGateway(Connection& connection) {
    const Url& upstream = plan_.gateway.value().upstream;  // NOLINT: the caller checked.
    connection.route.peer = {upstream.host, upstream.port, upstream.tls};
    connection.route.gateway = plan_.gateway;
    co_await FetchLogins(connection);
    const Connect connect = [this, &connection] { return ConnectToProvider(connection); };
    co_await RelayHttp1(connection, traffic_, connect);
  }

  awaitable<void> ServeBrowser(Connection& connection) {
    Stream& client = connection.client;
    while (client.received().find('\n') == std::string_view::npos &&
           client.received().size() <= kLongestBrowserUrl) {
      const bool more = co_await client.Receive();
      if (!more) co_return;
    }
    const std::string_view url = client.received().substr(0, client.received().find('\n'));
    client.Queue(browser_.Open(*traffic_.spec, host_, traffic_.audit, url) + "\n");
    co_await connection.Dismiss();
  }

  static awaitable<Opening> AwaitOpening(Connection& connection) {
    for (size_t seen = 0;; seen = connection.client.received().size()) {
      co_await connection.AwaitEitherSide();
      const std::string_view bytes = connection.client.received();
      if (bytes.size() == seen) co_return Opening::kOther;  // The server spoke, or one side ended.
      const Opening opening = ClassifyOpening(bytes);
      if (opening != Opening::kUndecided) co_return opening;
    }
  }

  awaitable<void> PassOtherProtocol(Connection& connection) {
    const Peer& peer = connection.route.peer;
    if (const auto& failure = connection.route.failure) {
      Record(connection, "deny", failure->rule.c_str(), failure->reason);
    } else if (!HasRequestRules(Settings(), peer.host, peer.port)) {
      co_await connection.CopyBothWays();
    } else if (!connection.client.received().empty() || !connection.server->received().empty()) {
      Record(connection, "deny", kRequestRule,
             "network.rules limits " + peer.host +
                 " to certain HTTP requests, and this is not HTTP; give the rule a port");
    }
  }

  awaitable<void> Relay(Connection& connection, std::string protocol) {
    Opening opening = protocol == "h2" ? Opening::kHttp2 : Opening::kHttp1;
    if (protocol.empty()) opening = co_await AwaitOpening(connection);
    if (opening == Opening::kOther) co_return co_await PassOtherProtocol(connection);
    co_await FetchLogins(connection);
    if (opening == Opening::kHttp2) co_return co_await RelayHttp2(connection, traffic_);
    const Connect connected_already;
    co_await RelayHttp1(connection, traffic_, connected_already);
  }

  awaitable<void> ServePlain(Connection& connection, Destination destination) {
    co_await Dial(connection, destination);
    const std::string no_protocol;
    co_await Relay(connection, no_protocol);
  }

  // The server is asked first, so that the client is offered what the server really speaks.
  awaitable<void> ServeTls(Connection& connection, Destination destination) {
    if (!plan_.trusted) {
      Record(connection, "deny", kRequestRule,
             "network.rules came to limit " + destination.host +
                 " after this sandbox started; start it again to reach that host");
      co_return;
    }
    Protocols protocols = co_await connection.client.ReadClientHello();
    const bool other_protocol =
        !protocols.empty() && std::ranges::none_of(protocols, IsHttpProtocol);
    std::erase_if(protocols, std::not_fn(IsHttpProtocol));
    co_await Dial(connection, destination);
    if (other_protocol) {
      connection.client.AbandonTls();
      co_return co_await PassOtherProtocol(connection);
    }
    std::string protocol = co_await Secure(connection, protocols);
    if (!connection.server && !protocols.empty()) protocol = protocols.back();
    if (!authority_) authority_.emplace(plan_.seed);
    try {
      co_await connection.client.AcceptTls(*authority_, destination.host, protocol);
    } catch (const TlsError& error) {
      throw TlsError(std::string(error.what()) + "; if the client pins certificates, list " +
                     destination.host + " under network.tunnel_passthrough");
    }
    co_await Relay(connection, protocol);
  }

  Interception plan_;
  const Host& host_;
  Traffic traffic_;
  std::shared_ptr<Dialer> dialer_;
  std::optional<Authority> authority_;
  std::shared_ptr<SSL_CTX> verifying_;
  Browser browser_;
  std::set<std::shared_ptr<Connection>> connections_;
  bool blocking_work_ = false;
  bool closed_ = false;
};

}  // namespace

std::shared_ptr<Interceptor> MakeInterceptor(Interception interception, const Host& host,
                                             AuditSink& audit) {
  return std::make_shared<HttpInterceptor>(std::move(interception), host, audit);
}

}  // namespace agentjail
