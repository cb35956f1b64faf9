#include "daemon/network/relay.h"

#include <poll.h>

#include "daemon/network/connect_proxy.h"
#include "daemon/network/sockets.h"
#include "daemon/network/splice.h"

namespace agentjail::net {
namespace {

using Kind = ClientOpening::Kind;

constexpr auto kHelloLimit = std::chrono::seconds(30);
constexpr auto kRequestLineLimit = std::chrono::milliseconds(500);
constexpr auto kClientFirstLimit = std::chrono::milliseconds(200);

// Peeks for as long as the opening stays of the kind that it is.
Task<> PeekRest(Socket& client, uint16_t port, std::string& bytes, ClientOpening& opening) {
  for (const Kind partial = opening.kind; opening.kind == partial;) {
    const bool more = co_await PeekMore(client, bytes);
    if (!more) break;
    opening = ParseOpening(bytes, port);
  }
}

}  // namespace

Task<> Relay::Serve(Socket client, Destination destination) {
  // A tool may have the company's proxy in its own settings. Standing in for it keeps that tool
  // working, and keeps the proxy from being a way around the policy.
  if (IsUpstreamProxy(egress_.spec(), destination.host, destination.port)) {
    co_await ServeProxyClient(std::move(client), egress_, *this);
    co_return;
  }
  ResetOnClose(client, true);
  const HostVerdict verdict = co_await egress_.Admit(destination);
  co_await Carry(std::move(client), destination, verdict, std::nullopt);
}

Task<> Relay::Carry(Socket client, Destination destination, HostVerdict verdict,
                    std::optional<Socket> server) {
  ResetOnClose(client, true);
  UploadFilter filter;
  filter.check_opening = [&](Socket& socket) { return CheckTls(socket, destination); };

  if (Intercepts(destination, Kind::kTls) || Intercepts(destination, Kind::kHttp)) {
    // Silence may be a slow client, or a protocol in which the server speaks first.
    const bool always = Intercepts(destination, Kind::kOther);
    bool client_first = always;
    if (!always)
      client_first = co_await egress_.scope().Within(kClientFirstLimit, Readable(client));
    if (!client_first) {
      if (!server) server = co_await egress_.Connect(destination, verdict);
      co_await Either(Readable(client), Readable(*server));
      client_first = IsReady(client.native_handle(), POLLIN);
    }
    if (client_first) {
      const ClientOpening opening = co_await CheckOpening(client, destination, !always);
      if (Intercepts(destination, opening.kind)) {
        server.reset();
        co_await Intercept(std::move(client), destination, opening.kind == Kind::kTls);
        co_return;
      }
      filter.check_opening = nullptr;
    }
  }
  if (!server) server = co_await egress_.Connect(destination, verdict);
  co_await Splice(std::move(client), std::move(*server), filter);
}

bool Relay::Intercepts(const Destination& destination, Kind kind) const {
  if (interceptor_ == nullptr) return false;
  if (interceptor_->Limits(destination)) return true;
  return (kind == Kind::kTls || kind == Kind::kHttp) &&
         interceptor_->Wants(destination, kind == Kind::kTls);
}

Task<> Relay::Intercept(Socket client, Destination destination, bool tls) {
  ResetOnClose(client, false);
  co_await interceptor_->Serve(destination, tls, std::move(client));
}

Task<ClientOpening> Relay::CheckOpening(Socket& client, const Destination& destination,
                                        bool tell_http) {
  std::string bytes;
  ClientOpening opening;
  const bool spoke = co_await PeekMore(client, bytes);
  if (!spoke) co_return opening;
  opening = ParseOpening(bytes, destination.port);
  if (opening.kind == Kind::kPartialText && tell_http) {
    co_await egress_.scope().Within(kRequestLineLimit,
                                    PeekRest(client, destination.port, bytes, opening));
  } else if (opening.kind == Kind::kPartialTls) {
    co_await egress_.scope().Within(kHelloLimit,
                                    PeekRest(client, destination.port, bytes, opening));
  }
  if (opening.kind == Kind::kPartialTls || opening.kind == Kind::kMalformed) {
    egress_.Refuse(destination, {.rule = kMalformedRule,
                                 .source = "built-in",
                                 .reason = "the connection opened with a malformed TLS hello"});
  }
  const HostVerdict verdict =
      JudgeServerName(egress_.spec(), destination.host, destination.port, opening.server_name);
  if (!verdict.allowed) egress_.Refuse(destination, verdict);
  if (verdict.monitored) egress_.journal().Judged(opening.server_name, verdict);
  co_return opening;
}

Task<> Relay::CheckTls(Socket& client, const Destination& destination) {
  co_await CheckOpening(client, destination, /*tell_http=*/false);
}

}  // namespace agentjail::net
