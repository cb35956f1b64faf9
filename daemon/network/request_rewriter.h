#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace agentjail::net {

struct RequestHead {
  std::string method;
  std::string target;
  int version = 11;
  std::vector<std::pair<std::string, std::string>> fields;  // Less those that frame the body.

  // `name` is matched without regard to case.
  void Remove(std::string_view name);
  void Set(std::string_view name, std::string value);
};

// Nothing unless `text` starts with a well-formed HTTP/1 request head.
std::optional<RequestHead> ParseRequestHead(std::string_view text);

// Changes the head of every request in an HTTP/1 stream. Bodies are framed anew, so the next hop
// cannot find a request where this saw none.
class RequestRewriter {
 public:
  using Edit = std::function<void(RequestHead&)>;

  explicit RequestRewriter(Edit edit);
  ~RequestRewriter();

  // Returns what to send for the next piece of the stream. Throws if it is malformed.
  std::string Feed(std::string_view bytes);

 private:
  class Parser;

  Edit edit_;
  std::unique_ptr<Parser> parser_;
  std::string unparsed_;
};

}  // namespace agentjail::net
