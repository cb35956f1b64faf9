// What a sandbox sends through an upstream proxy, and what that proxy answers.
#include <sys/socket.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <cstdlib>

#include "base/files.h"
#include "daemon/network/proxy_client.h"
#include "daemon/network/request_rewriter.h"

namespace agentjail {
namespace {

// Every request that a proxy could find in the output is one that was edited.
void CheckRewriting(std::string_view input) {
  net::RequestRewriter rewriter([](Head& head) { head.target = "/edited"; });
  std::string output;
  try {
    const size_t piece = 1 + input.size() % 7;
    for (size_t at = 0; at < input.size(); at += piece)
      output += rewriter.Feed(input.substr(at, piece));
  } catch (const MalformedHttp&) {
    // What was sent before the error still counts.
  }
  net::RequestRewriter([](const Head& head) {
    if (head.target != "/edited") std::abort();
  }).Feed(output);
}

// Whatever the proxy says before it stops, the request for a tunnel comes to an end.
void CheckReply(std::string_view reply, const auto& request_tunnel) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == -1) std::abort();
  const UniqueFd proxy_end(ends[1]);
  WriteAll(proxy_end.get(), reply, "the reply");
  shutdown(proxy_end.get(), SHUT_WR);
  static net::asio::io_context loop;
  net::Socket socket(loop, net::asio::ip::tcp::v4(), ends[0]);
  const Proxy proxy{.user = "me"};
  const Destination destination{.host = "a.test", .port = 443};
  co_spawn(loop, request_tunnel(socket, proxy, destination), net::asio::detached);
  loop.restart();
  loop.run();
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  agentjail::net::ParseRequestHead(input);
  agentjail::CheckRewriting(input);
  agentjail::CheckRewriting("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + input);
  agentjail::CheckReply(input, agentjail::net::RequestTunnel);
  agentjail::CheckReply(input, agentjail::net::RequestSocksTunnel);
  return 0;
}
