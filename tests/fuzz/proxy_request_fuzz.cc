#include <cstdlib>

#include "daemon/network/request_rewriter.h"

namespace agentjail {
namespace {

// Every request that a proxy could find in the output is one that was edited.
void CheckRewriting(std::string_view input) {
  net::RequestRewriter rewriter([](Head& head) { head.target = "/edited"; });
  std::string output;
  try {
    for (size_t at = 0; at < input.size(); at += 7) output += rewriter.Feed(input.substr(at, 7));
  } catch (const MalformedHttp&) {
    // What was sent before the error still counts.
  }
  net::RequestRewriter([](const Head& head) {
    if (head.target != "/edited") std::abort();
  }).Feed(output);
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  agentjail::net::ParseRequestHead(input);
  agentjail::CheckRewriting(input);
  agentjail::CheckRewriting("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + input);
  return 0;
}
