// What the relay writes must parse as the one message that it read, or a server could find a
// second request inside the first.
#include <cstdint>
#include <cstdlib>

#include "base/base64.h"
#include "base/percent.h"
#include "daemon/http/relay/http1_parser.h"
#include "daemon/http/request_rules.h"

namespace agentjail {
namespace {

// The message at the start of `input` as the relay would pass it on; "" if it is not whole.
std::string PassOn(Http1Parser::Kind kind, std::string_view input) {
  const auto parser = Http1Parser::Make(kind);
  input.remove_prefix(parser->ParseHead(input));
  if (!parser->HasHead()) return {};
  std::string body;
  parser->ParseBody(input, [&](std::string_view data) { body += data; });
  if (!parser->IsDone()) return {};
  if (parser->IsChunked()) body = FormatChunk(body) + FormatLastChunk(parser->trailers);
  return FormatHead(parser->head) + body;
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using Kind = agentjail::Http1Parser::Kind;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  agentjail::ClassifyOpening(input);
  agentjail::ParseUrl(input);
  agentjail::IsPlainPath(input);
  agentjail::DecodeBase64(input);
  if (agentjail::PercentDecode(agentjail::EncodeGrpcMessage(input)) != input) std::abort();
  for (const auto& [kind, start] :
       {std::pair(Kind::kRequest, ""),
        {Kind::kRequest, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"},
        {Kind::kResponse, "HTTP/1.1 200"}}) {
    std::string passed;
    try {
      passed = agentjail::PassOn(kind, start + std::string(input));
    } catch (const agentjail::MalformedHttp&) {
      continue;
    }
    if (agentjail::PassOn(kind, passed) != passed) std::abort();
  }
  return 0;
}
