#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/http/relay/http1_parser.h"

namespace agentjail::net {

// Nothing unless `text` starts with a well-formed HTTP/1 request head.
std::optional<Head> ParseRequestHead(std::string_view text);

// `name` is written as it is to be sent.
void SetHeader(Head& head, std::string_view name, std::string value);

// What a Host header holds for plain HTTP.
std::string HttpAuthority(std::string_view host, uint16_t port);

// Changes the head of every request in an HTTP/1 stream. Bodies are framed anew, so the next hop
// cannot find a request where this saw none.
class RequestRewriter {
 public:
  explicit RequestRewriter(std::function<void(Head&)> edit) : edit_(std::move(edit)) {}

  // Returns what to send for the next piece of the stream. Throws MalformedHttp.
  std::string Feed(std::string_view bytes);

 private:
  std::function<void(Head&)> edit_;
  std::unique_ptr<Http1Parser> parser_;
  std::string unparsed_;
};

}  // namespace agentjail::net
