#include "daemon/http/message.h"

#include <strings.h>

#include <algorithm>

#include "base/percent.h"
#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

std::string_view StatusText(int status) {
  switch (status) {
    case 400:
      return "Bad Request";
    case 403:
      return "Forbidden";
    case 426:
      return "Upgrade Required";
    default:
      return "Bad Gateway";
  }
}

Answer ExplainToGrpc(const Refusal& refusal, std::string_view message) {
  const char* code = refusal.status == 502 ? "14" : "7";  // UNAVAILABLE, PERMISSION_DENIED.
  Answer answer;
  answer.head.status = 200;
  answer.head.headers = {{"content-type", "application/grpc"},
                         {"grpc-status", code},
                         {"grpc-message", EncodeGrpcMessage(message)}};
  return answer;
}

// `message` holds no control character.
std::string JsonError(const Refusal& refusal, std::string message) {
  ReplaceEach(message, "\\", "\\\\");
  ReplaceEach(message, "\"", "\\\"");
  return R"({"type":"error","error":{"type":"agentjail_error","code":)" +
         std::to_string(refusal.status) + R"(,"message":")" + message + "\"}}";
}

}  // namespace

bool Header::Is(std::string_view lower_case_name) const {
  return name.size() == lower_case_name.size() &&
         strncasecmp(name.data(), lower_case_name.data(), name.size()) == 0;
}

std::string_view FindHeader(const Headers& headers, std::string_view name) {
  for (const Header& header : headers) {
    if (header.Is(name)) return header.value;
  }
  return {};
}

void RemoveHeader(Headers& headers, std::string_view name) {
  std::erase_if(headers, [&](const Header& header) { return header.Is(name); });
}

Answer Explain(const Refusal& refusal, const Head& request, bool as_json) {
  const std::string message = Printable("agentjail: " + refusal.reason + " [" + refusal.rule + "]");
  if (request.version == "HTTP/2" &&
      FindHeader(request.headers, "content-type").starts_with("application/grpc")) {
    return ExplainToGrpc(refusal, message);
  }
  Answer answer;
  answer.body = (as_json ? JsonError(refusal, message) : message) + "\n";
  answer.head.status = refusal.status;
  answer.head.reason = StatusText(refusal.status);
  answer.head.version = "HTTP/1.1";
  answer.head.headers = {
      {"content-type", as_json ? "application/json" : "text/plain; charset=utf-8"},
      {"content-length", std::to_string(answer.body.size())},
      {"x-content-type-options", "nosniff"}};
  if (request.method == "HEAD") answer.body.clear();
  return answer;
}

std::optional<Url> ParseUrl(std::string_view text) {
  if (std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~' || c == '\\'; })) return {};
  const size_t separator = text.find("://");
  if (separator == text.npos) return {};
  const std::string scheme = ToLower(text.substr(0, separator));
  if (scheme != "http" && scheme != "https") return {};
  text.remove_prefix(separator + 3);

  Url url{.tls = scheme == "https"};
  std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  url.target = text.substr(authority.size());
  if (const size_t at = authority.rfind('@'); at != text.npos) {
    url.userinfo = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  const auto place = ParseHostPort(authority);
  if (!place) return {};
  url.authority = authority;
  url.host = place->host;
  url.port = place->port.value_or(url.tls ? 443 : 80);
  return url;
}

std::string_view PathOf(std::string_view target) { return target.substr(0, target.find('?')); }

bool ReplaceEach(std::string& text, std::string_view from, std::string_view to) {
  if (from.empty()) return false;
  std::string replaced;
  size_t start = 0;
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, start)) {
    replaced.append(text, start, at - start).append(to);
    start = at + from.size();
  }
  if (start == 0) return false;
  text = replaced.append(text, start);
  return true;
}

}  // namespace agentjail
