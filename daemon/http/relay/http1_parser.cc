#include "daemon/http/relay/http1_parser.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <charconv>

#include "base/text.h"

namespace agentjail {
namespace {

namespace beast = boost::beast;

constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0";
constexpr std::string_view kEmptyChunkedBody = "0\r\n\r\n";

std::string VersionName(int version) { return version == 10 ? "HTTP/1.0" : "HTTP/1.1"; }

std::string FormatFields(const Headers& headers) {
  std::string text;
  for (const Header& header : headers) text += header.name + ": " + header.value + "\r\n";
  return text + "\r\n";
}

// Beast insists on CRLF, and on a space after the status. Clients do not, so servers exist that
// send neither. Returns "" until the head is whole, and its size as sent in `size`.
std::string TidyResponseHead(std::string_view input, size_t& size) {
  std::string tidy;
  for (size_t start = 0, end = 0; (end = input.find('\n', start)) != input.npos; start = end + 1) {
    std::string_view line = input.substr(start, end - start);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() && tidy.empty()) continue;
    if (tidy.empty() && !line.starts_with("HTTP/")) throw MalformedHttp("no status line");
    const bool lacks_reason =
        tidy.empty() && line.size() == std::string_view("HTTP/1.1 200").size();
    tidy.append(line).append(lacks_reason ? " \r\n" : "\r\n");
    if (line.empty()) {
      size = end + 1;
      return tidy;
    }
  }
  return {};
}

template <bool kIsRequest>
class BeastParser : public Http1Parser, beast::http::basic_parser<kIsRequest> {
 public:
  explicit BeastParser(bool bodiless) {
    this->header_limit(kLargestHead);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    this->skip(bodiless);
  }

  size_t ParseHead(std::string_view input) override {
    size_t used = 0;
    if constexpr (kIsRequest) {
      // An empty line may come before a request.
      while (!this->got_some() && input.substr(used).starts_with("\r\n")) used += 2;
      if (input.substr(used) != "\r") used += Put(input.substr(used));
      if (!HasHead() && input.find("\n\n") != input.npos) throw MalformedHttp("bad line ending");
    } else {
      const std::string tidy = TidyResponseHead(input, used);
      if (Put(tidy) != tidy.size()) throw MalformedHttp("bad header");
    }
    if (HasHead()) {
      CheckFraming();
    } else if (input.size() - used > kLargestHead) {
      throw MalformedHttp("header limit exceeded");
    }
    return used;
  }

  size_t ParseBody(std::string_view input, const BodySink& sink) override {
    // Beast 1.81 fails an assertion if the last chunk is also the first and comes in short pieces.
    const bool may_be_short_end = input.starts_with('0') && input.size() < kEmptyChunkedBody.size();
    if (IsChunked() && !has_chunk_ && may_be_short_end) return 0;
    sink_ = &sink;
    size_t used = 0;
    while (!IsDone() && used < input.size()) {
      const size_t count = Put(input.substr(used));
      if (count == 0) break;
      used += count;
    }
    if (!IsDone() && input.size() - used > kLargestHead) {
      throw MalformedHttp("chunk header or trailers too large");
    }
    return used;
  }

  void EndOfInput() override {
    if (!HasHead() || !this->need_eof() || IsChunked() || this->content_length()) {
      throw MalformedHttp("the connection ended in the middle of a message");
    }
    beast::error_code error;
    this->put_eof(error);
    if (error) throw MalformedHttp(error.message());
  }

  bool HasHead() const override { return this->is_header_done(); }
  bool IsDone() const override { return this->is_done(); }
  bool IsChunked() const override { return has_body_ && this->chunked(); }

 private:
  size_t Put(std::string_view input) {
    if (input.empty()) return 0;
    beast::error_code error;
    const size_t used = this->put(boost::asio::const_buffer(input.data(), input.size()), error);
    if (error && error != beast::http::error::need_more) throw MalformedHttp(error.message());
    return used;
  }

  void CheckFraming() {
    has_body_ = !IsDone();
    int framings = 0;
    for (const Header& header : head.headers) {
      const bool encoding = header.Is("transfer-encoding");
      if (encoding && (ToLower(header.value) != "chunked" || head.version == "HTTP/1.0")) {
        throw MalformedHttp("unsupported Transfer-Encoding");
      }
      if (encoding || header.Is("content-length")) ++framings;
    }
    const std::string_view length = FindHeader(head.headers, "content-length");
    if (kIsRequest && (framings > 1 || length.find_first_not_of("0123456789") != length.npos)) {
      throw MalformedHttp("the length of the body is given twice");
    }
  }

  void on_request_impl(beast::http::verb, beast::string_view method, beast::string_view target,
                       int version, beast::error_code&) override {
    head.method.assign(method.data(), method.size());
    head.target.assign(target.data(), target.size());
    head.version = VersionName(version);
  }

  void on_response_impl(int status, beast::string_view reason, int version,
                        beast::error_code&) override {
    head.status = status;
    head.reason.assign(reason.data(), reason.size());
    head.version = VersionName(version);
  }

  void on_field_impl(beast::http::field, beast::string_view name, beast::string_view value,
                     beast::error_code&) override {
    (past_head_ ? trailers : head.headers)
        .push_back({{name.data(), name.size()}, {value.data(), value.size()}});
  }

  void on_header_impl(beast::error_code&) override { past_head_ = true; }

  size_t on_body_impl(beast::string_view body, beast::error_code&) override {
    (*sink_)({body.data(), body.size()});
    return body.size();
  }

  size_t on_chunk_body_impl(uint64_t, beast::string_view body, beast::error_code& error) override {
    return on_body_impl(body, error);
  }

  void on_body_init_impl(const boost::optional<uint64_t>&, beast::error_code&) override {}
  void on_chunk_header_impl(uint64_t, beast::string_view, beast::error_code&) override {
    has_chunk_ = true;
  }
  void on_finish_impl(beast::error_code&) override {}

  const BodySink* sink_ = nullptr;
  bool past_head_ = false;
  bool has_body_ = false;
  bool has_chunk_ = false;
};

}  // namespace

Opening ClassifyOpening(std::string_view bytes) {
  if (bytes.starts_with(kHttp2Preface)) return Opening::kHttp2;
  const size_t start = bytes.find_first_not_of("\r\n");
  const std::string_view line = start == bytes.npos ? "" : bytes.substr(start);
  const size_t method_end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
  if (method_end != line.npos && (method_end == 0 || line[method_end] != ' ')) {
    return Opening::kOther;
  }
  const size_t line_end = line.find('\n');
  if (line.substr(0, line_end).find(" HTTP/1") != line.npos) return Opening::kHttp1;
  if (line_end != line.npos) return Opening::kOther;
  return bytes.size() > kLargestHead ? Opening::kHttp1 : Opening::kUndecided;
}

std::unique_ptr<Http1Parser> Http1Parser::Make(Kind kind) {
  if (kind == Kind::kRequest) return std::make_unique<BeastParser<true>>(false);
  return std::make_unique<BeastParser<false>>(kind == Kind::kResponseToHead);
}

std::string FormatHead(const Head& head) {
  const std::string line =
      head.method.empty() ? head.version + " " + std::to_string(head.status) + " " + head.reason
                          : head.method + " " + head.target + " " + head.version;
  return line + "\r\n" + FormatFields(head.headers);
}

std::string FormatChunk(std::string_view data) {
  if (data.empty()) return {};
  char digits[16];
  char* end = std::to_chars(std::begin(digits), std::end(digits), data.size(), 16).ptr;
  return std::string(digits, end).append("\r\n").append(data).append("\r\n");
}

std::string FormatLastChunk(const Headers& trailers) { return "0\r\n" + FormatFields(trailers); }

}  // namespace agentjail
