#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "daemon/http/message.h"

namespace agentjail {

class MalformedHttp : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr size_t kLargestHead = size_t{128} << 10;

enum class Opening { kUndecided, kHttp1, kHttp2, kOther };

// What a client's first bytes are the start of.
Opening ClassifyOpening(std::string_view bytes);

// Reads one HTTP/1 message with Boost.Beast, piece by piece. Throws MalformedHttp, also for a
// message whose end two servers might see in different places.
class Http1Parser {
 public:
  enum class Kind { kRequest, kResponse, kResponseToHead };
  using BodySink = std::function<void(std::string_view)>;

  static std::unique_ptr<Http1Parser> Make(Kind kind);
  virtual ~Http1Parser() = default;

  // Both return how much of `input` they used. Call again with the rest, and more.
  virtual size_t ParseHead(std::string_view input) = 0;
  virtual size_t ParseBody(std::string_view input, const BodySink& sink) = 0;
  virtual void EndOfInput() = 0;

  virtual bool HasHead() const = 0;
  virtual bool IsDone() const = 0;
  virtual bool IsChunked() const = 0;

  Head head;
  Headers trailers;
};

std::string FormatHead(const Head& head);
std::string FormatChunk(std::string_view data);
std::string FormatLastChunk(const Headers& trailers);

}  // namespace agentjail
