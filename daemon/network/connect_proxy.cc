#include "daemon/network/connect_proxy.h"

#include <openssl/crypto.h>

#include "base/base64.h"
#include "base/text.h"
#include "daemon/http/request_rules.h"
#include "daemon/network/request_rewriter.h"
#include "daemon/network/sockets.h"
#include "daemon/network/splice.h"
#include "policy/network/host_pattern.h"

namespace agentjail::net {
namespace {

constexpr auto kProxyHeadLimit = std::chrono::seconds(30);
constexpr auto kFarewellLimit = std::chrono::seconds(2);
constexpr char kLoginRequired[] =
    "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"agentjail\"";

bool GivesLogin(const Head& head, const std::string& login) {
  const std::string wanted = "Basic " + EncodeBase64(login);
  const std::string_view given = FindHeader(head.headers, "proxy-authorization");
  return given.size() == wanted.size() &&
         CRYPTO_memcmp(given.data(), wanted.data(), wanted.size()) == 0;
}

std::optional<Destination> TargetOf(const Head& head) {
  std::optional<HostPort> target;
  if (head.method == "CONNECT") {
    target = ParseHostPort(head.target);
  } else if (const auto url = ParseUrl(head.target); url && !url->tls) {
    target = HostPort{url->host, url->port};
  }
  if (!target || !target->port) return std::nullopt;
  return Destination{target->host, *target->port};
}

Task<> DiscardInput(Socket& client) {
  while (true) {
    co_await Readable(client);
    const ssize_t count = recv(client.native_handle(), nullptr, 1 << 20, MSG_TRUNC | MSG_DONTWAIT);
    if (count == 0 || (count == -1 && errno != EAGAIN)) break;
  }
}

// Closing with input unread would reset the connection, and the client might never see why.
Task<> TurnAway(Scope& scope, Socket& client, const char* status, const std::string& reason) {
  const std::string body = "agentjail: " + Printable(reason) + "\n";
  const std::string reply = std::string("HTTP/1.1 ") + status +
                            "\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: " +
                            std::to_string(body.size()) + "\r\nConnection: close\r\n\r\n" + body;
  co_await SendAll(client, reply);
  shutdown(client.native_handle(), SHUT_WR);
  co_await scope.Within(kFarewellLimit, DiscardInput(client));
}

// The server is asked to close after its reply, since the client's next request may be for another.
Task<> ForwardToOrigin(Socket client, Socket server, Destination destination) {
  RequestRewriter rewriter([&](Head& head) {
    const auto url = ParseUrl(head.target);
    if (!url || url->tls || url->host != destination.host || url->port != destination.port) {
      throw std::runtime_error("a request for another host on the same connection");
    }
    head.target = url->target.starts_with('/') ? url->target : "/" + url->target;
    SetHeader(head, "Host", HttpAuthority(destination.host, destination.port));
    SetHeader(head, "Connection", "close");
    RemoveHeader(head.headers, "proxy-connection");
    RemoveHeader(head.headers, "proxy-authorization");
  });
  UploadFilter filter;
  filter.rewrite = [&](std::string_view bytes) { return rewriter.Feed(bytes); };
  co_await Splice(std::move(client), std::move(server), filter);
}

}  // namespace

Task<> ServeProxyClient(Socket client, Egress& egress, Relay& relay, std::string login) {
  std::string text;
  const bool spoke = co_await PeekMore(client, text);
  if (!spoke) co_return;  // Only a check that the port is open.
  text.clear();
  co_await egress.scope().Within(kProxyHeadLimit, PeekHead(client, text));
  const std::optional<Head> head = ParseRequestHead(text);
  if (!login.empty() && !(head && GivesLogin(*head, login))) {
    co_await TurnAway(egress.scope(), client, kLoginRequired, "this proxy is one sandbox's own");
    co_return;
  }
  const std::optional<Destination> destination = head ? TargetOf(*head) : std::nullopt;
  if (!head || !destination) {
    const std::string reason = "the proxy takes CONNECT HOST:PORT, or a request for an http:// URL";
    egress.journal().Refused(kMalformedRule, head ? Printable(head->target.substr(0, 300)) : "HTTP",
                             reason);
    co_await TurnAway(egress.scope(), client, "400 Bad Request", reason);
    co_return;
  }

  const bool tunnel = head->method == "CONNECT";
  const bool intercepted = !tunnel && relay.Intercepts(*destination, ClientOpening::Kind::kHttp);
  HostVerdict verdict;
  std::optional<Socket> server;
  const char* failure = nullptr;
  std::string reason;
  try {
    verdict = co_await egress.Admit(*destination);
    if (IsUpstreamProxy(egress.spec(), destination->host, destination->port)) {
      egress.Refuse(*destination, {.rule = kHostBlockedRule,
                                   .source = "built-in",
                                   .reason = "the upstream proxy is not itself a destination"});
    }
    // No client of agentjail-netproxy trusts an authority of ours, so it reads no requests.
    if (!egress.spec().proxy_address.empty() &&
        HasRequestRules(egress.spec().policy->network, destination->host, destination->port)) {
      egress.Refuse(*destination,
                    {.rule = kRequestRule,
                     .source = "network.rules",
                     .reason = "network.rules limits " + destination->host +
                               ", and agentjail-netproxy cannot check requests; use `agentjail "
                               "run` to reach it"});
    }
    if (!intercepted) server = co_await egress.Connect(*destination, verdict);
  } catch (const std::exception& error) {
    failure = dynamic_cast<const DialRefused*>(&error) ? "403 Forbidden" : "502 Bad Gateway";
    reason = error.what();
  }

  if (failure != nullptr) {
    co_await TurnAway(egress.scope(), client, failure, reason);
  } else if (!server) {
    co_await relay.Intercept(std::move(client), *destination, /*tls=*/false);
  } else if (tunnel) {
    co_await Receive(client, text.size());
    co_await SendAll(client, "HTTP/1.1 200 Connection established\r\n\r\n");
    co_await relay.Carry(std::move(client), *destination, verdict, std::move(server));
  } else {
    co_await ForwardToOrigin(std::move(client), std::move(*server), *destination);
  }
}

}  // namespace agentjail::net
