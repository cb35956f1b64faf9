#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

struct Header {
  std::string name;  // As it was sent. HTTP/2's pseudo-headers are kept too.
  std::string value;

  bool Is(std::string_view lower_case_name) const;
};
using Headers = std::vector<Header>;

// The first value under `name`, which is in lower case, or "".
std::string_view FindHeader(const Headers& headers, std::string_view name);
void RemoveHeader(Headers& headers, std::string_view name);

// The start of a request or a response, in any version of HTTP.
struct Head {
  std::string method;
  std::string target;
  int status = 0;
  std::string reason;
  std::string version;  // Such as "HTTP/1.1".
  Headers headers;
};

// Why we answer a request ourselves.
struct Refusal {
  int status = 403;
  std::string rule;
  std::string reason;
};

struct Answer {
  Head head;
  std::string body;
};

// The refusal in a form that the client will show: gRPC's, a model API's JSON, or text.
Answer Explain(const Refusal& refusal, const Head& request, bool as_json);

struct Url {
  bool tls = false;
  std::string userinfo;
  std::string authority;  // As written, without the userinfo.
  std::string host;       // Normalised.
  unsigned short port = 0;
  std::string target;  // All that follows the authority.
};

// Only http and https, and only in forms that every client reads alike.
std::optional<Url> ParseUrl(std::string_view text);

std::string_view PathOf(std::string_view target);

// Returns whether there was one to replace.
bool ReplaceEach(std::string& text, std::string_view from, std::string_view to);

}  // namespace agentjail
