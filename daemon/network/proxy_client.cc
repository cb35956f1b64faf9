#include "daemon/network/proxy_client.h"

#include <charconv>

#include "base/base64.h"
#include "daemon/network/request_rewriter.h"
#include "daemon/network/sockets.h"
#include "daemon/network/splice.h"
#include "policy/network/host_pattern.h"
#include "policy/network/opening.h"
#include "policy/network/wire.h"

namespace agentjail::net {
namespace {

// RFC 1928 and RFC 1929.
constexpr char kSocksVersion = 5;
constexpr char kSocksNoLogin = 0;
constexpr char kSocksPasswordLogin = 2;
constexpr char kSocksLoginVersion = 1;
constexpr char kSocksConnect = 1;
constexpr char kSocksIpv4 = 1;
constexpr char kSocksName = 3;
constexpr char kSocksIpv6 = 4;

std::string BasicCredentials(const Proxy& proxy) {
  return "Basic " + EncodeBase64(proxy.user + ":" + proxy.password);
}

std::string SocksText(const std::string& text) {
  if (text.size() > 255) throw std::runtime_error("SOCKS takes at most 255 bytes of credentials");
  return static_cast<char>(text.size()) + text;
}

std::string SocksRequest(const Destination& destination) {
  std::string request = {kSocksVersion, kSocksConnect, 0};
  if (const auto address = Address::Parse(destination.host)) {
    request += address->is_v4() ? kSocksIpv4 : kSocksIpv6;
    request.append(address->bytes().end() - (address->is_v4() ? 4 : 16), address->bytes().end());
  } else {
    request += kSocksName + SocksText(destination.host);
  }
  AppendNumber(request, destination.port, 2);
  return request;
}

Task<> LogInToSocks(Socket& socket, const Proxy& proxy) {
  std::string logins(1, kSocksNoLogin);
  if (!proxy.user.empty()) logins += kSocksPasswordLogin;
  const std::string offer = kSocksVersion + SocksText(logins);
  co_await SendAll(socket, offer);
  const std::string choice = co_await Receive(socket, 2);
  if (choice[0] != kSocksVersion) throw std::runtime_error("it does not speak SOCKS5");
  if (choice[1] == kSocksNoLogin) co_return;
  if (choice[1] == kSocksPasswordLogin) {
    const std::string login =
        kSocksLoginVersion + SocksText(proxy.user) + SocksText(proxy.password);
    co_await SendAll(socket, login);
    const std::string answer = co_await Receive(socket, 2);
    if (answer[1] == 0) co_return;
  }
  throw std::runtime_error("it wants other credentials; put them in its URL as user:password@");
}

}  // namespace

Task<int> RequestTunnel(Socket& socket, const Proxy& proxy, const Destination& destination) {
  const std::string target = FormatHostPort(destination.host, destination.port);
  std::string request = "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n";
  if (!proxy.user.empty()) request += "Proxy-Authorization: " + BasicCredentials(proxy) + "\r\n";
  request += "\r\n";
  co_await SendAll(socket, request);

  // What follows the head is the server's, and stays unread.
  std::string head;
  co_await PeekHead(socket, head);
  constexpr size_t kStatusAt = std::string_view("HTTP/1.1 ").size();
  int status = 0;
  if (head.starts_with("HTTP/1.") && head.size() > kStatusAt + 3) {
    std::from_chars(&head[kStatusAt], &head[kStatusAt + 3], status);
  }
  if (status < 100) throw std::runtime_error("it did not answer CONNECT in HTTP");
  co_await Receive(socket, head.size());
  co_return status;
}

Task<> RequestSocksTunnel(Socket& socket, const Proxy& proxy, const Destination& destination) {
  co_await LogInToSocks(socket, proxy);
  const std::string request = SocksRequest(destination);
  co_await SendAll(socket, request);
  // Four fixed bytes, an address whose first byte is its length if it is a name, and a port.
  const std::string reply = co_await Receive(socket, 5);
  if (reply[1] != 0) {
    throw std::runtime_error("it answered with SOCKS error " +
                             std::to_string(static_cast<uint8_t>(reply[1])));
  }
  size_t rest = reply[3] == kSocksIpv4 ? 3 : 15;
  if (reply[3] == kSocksName) rest = static_cast<uint8_t>(reply[4]);
  co_await Receive(socket, rest + 2);
}

Task<> ForwardRequests(Socket client, Socket socket, Proxy proxy, Destination destination,
                       std::function<void()> on_other_traffic) {
  const std::string authority = HttpAuthority(destination.host, destination.port);
  const std::string origin = "http://" + authority;
  RequestRewriter rewriter([&](Head& head) {
    if (!head.target.starts_with(origin + "/")) head.target.insert(0, origin);
    // TRACE would hand the proxy's credentials back to the sandbox.
    if (!head.target.starts_with(origin + "/") || head.method == "CONNECT" ||
        head.method == "TRACE") {
      throw std::runtime_error("not a request for " + origin);
    }
    SetHeader(head, "Host", authority);
    RemoveHeader(head.headers, "proxy-authorization");
    if (!proxy.user.empty()) SetHeader(head, "Proxy-Authorization", BasicCredentials(proxy));
  });
  bool opened = false;
  UploadFilter filter;
  filter.rewrite = [&](std::string_view bytes) {
    try {
      // The parser would wait for the end of a head that other protocols never send.
      const ClientOpening::Kind kind =
          opened ? ClientOpening::Kind::kHttp : ParseOpening(bytes, 0).kind;
      if (kind != ClientOpening::Kind::kHttp && kind != ClientOpening::Kind::kPartialText) {
        throw std::runtime_error("not HTTP");
      }
      opened = true;
      return rewriter.Feed(bytes);
    } catch (const std::runtime_error&) {
      on_other_traffic();
      throw;
    }
  };
  co_await Splice(std::move(client), std::move(socket), filter);
}

}  // namespace agentjail::net
