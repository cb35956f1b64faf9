#include "daemon/network/request_rewriter.h"

#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail::net {

std::optional<Head> ParseRequestHead(std::string_view text) {
  const auto parser = Http1Parser::Make(Http1Parser::Kind::kRequest);
  try {
    parser->ParseHead(text);
  } catch (const MalformedHttp&) {
    return std::nullopt;
  }
  if (!parser->HasHead()) return std::nullopt;
  return parser->head;
}

void SetHeader(Head& head, std::string_view name, std::string value) {
  RemoveHeader(head.headers, ToLower(name));
  head.headers.push_back({std::string(name), std::move(value)});
}

std::string HttpAuthority(std::string_view host, uint16_t port) {
  std::string authority = FormatHostPort(host, port);
  if (port == 80) authority.erase(authority.rfind(':'));
  return authority;
}

std::string RequestRewriter::Feed(std::string_view bytes) {
  unparsed_ += bytes;
  std::string output;
  while (!unparsed_.empty()) {
    if (!parser_) parser_ = Http1Parser::Make(Http1Parser::Kind::kRequest);
    if (!parser_->HasHead()) {
      unparsed_.erase(0, parser_->ParseHead(unparsed_));
      if (!parser_->HasHead()) break;
      edit_(parser_->head);
      output += FormatHead(parser_->head);
    }
    unparsed_.erase(0, parser_->ParseBody(unparsed_, [&](std::string_view data) {
      output += parser_->IsChunked() ? FormatChunk(data) : std::string(data);
    }));
    if (!parser_->IsDone()) break;
    if (parser_->IsChunked()) output += FormatLastChunk(parser_->trailers);
    parser_.reset();
  }
  return output;
}

}  // namespace agentjail::net
