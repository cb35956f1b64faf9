#include "daemon/network/request_rewriter.h"

#include <boost/beast/http/basic_parser.hpp>
#include <charconv>
#include <limits>

#include "base/text.h"

namespace agentjail::net {
namespace {

constexpr size_t kMaxHeadBytes = 65536;

}  // namespace

// Parses one request, and writes it out again as it goes.
class RequestRewriter::Parser : public boost::beast::http::basic_parser<true> {
 public:
  explicit Parser(const Edit& edit) : edit_(edit) {
    header_limit(kMaxHeadBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  std::string TakeOutput() { return std::exchange(output_, {}); }

 private:
  using Error = boost::beast::error_code;
  using Field = boost::beast::http::field;
  using Text = boost::beast::string_view;

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version,
                       Error&) override {
    head_ = {.method = std::string(method), .target = std::string(target), .version = version};
  }

  void on_field_impl(Field field, Text name, Text value, Error& error) override {
    head_bytes_ += name.size() + value.size() + 4;
    if (head_bytes_ > kMaxHeadBytes) {
      error = boost::beast::http::error::header_limit;
    } else if (field == Field::transfer_encoding) {
      if (ToLower(value) != "chunked" || head_.version < 11) {
        error = boost::beast::http::error::bad_transfer_encoding;
      }
    } else if (field != Field::content_length) {
      head_.fields.emplace_back(name, value);
    }
  }

  void on_header_impl(Error&) override {
    edit_(head_);
    output_ += head_.method + " " + head_.target + " HTTP/1." + std::to_string(head_.version % 10);
    for (const auto& [name, value] : head_.fields) output_ += "\r\n" + name + ": " + value;
    if (chunked()) {
      output_ += "\r\nTransfer-Encoding: chunked";
    } else if (const auto length = content_length()) {
      output_ += "\r\nContent-Length: " + std::to_string(*length);
    }
    output_ += "\r\n\r\n";
  }

  size_t on_body_impl(Text body, Error&) override {
    output_.append(body.data(), body.size());
    return body.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text body, Error&) override {
    if (body.empty()) return 0;
    char size[16];
    output_.append(size, std::to_chars(size, std::end(size), body.size(), 16).ptr).append("\r\n");
    output_.append(body.data(), body.size()).append("\r\n");
    return body.size();
  }

  void on_finish_impl(Error&) override {
    if (chunked()) output_ += "0\r\n\r\n";
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}

  const Edit& edit_;
  RequestHead head_;
  size_t head_bytes_ = 0;
  std::string output_;
};

void RequestHead::Remove(std::string_view name) {
  std::erase_if(fields, [&](const auto& field) { return ToLower(field.first) == ToLower(name); });
}

void RequestHead::Set(std::string_view name, std::string value) {
  Remove(name);
  fields.emplace_back(name, std::move(value));
}

std::optional<RequestHead> ParseRequestHead(std::string_view text) {
  std::optional<RequestHead> first;
  try {
    RequestRewriter([&](const RequestHead& head) { first = first.value_or(head); }).Feed(text);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return first;
}

RequestRewriter::RequestRewriter(Edit edit) : edit_(std::move(edit)) {}
RequestRewriter::~RequestRewriter() = default;

std::string RequestRewriter::Feed(std::string_view bytes) {
  unparsed_ += bytes;
  std::string output;
  while (!unparsed_.empty()) {
    if (!parser_ || parser_->is_done()) parser_ = std::make_unique<Parser>(edit_);
    boost::beast::error_code error;
    unparsed_.erase(0, parser_->put(boost::asio::buffer(unparsed_), error));
    output += parser_->TakeOutput();
    if (error == boost::beast::http::error::need_more && unparsed_.size() <= kMaxHeadBytes) break;
    if (error) throw std::runtime_error("malformed HTTP request: " + error.message());
  }
  return output;
}

}  // namespace agentjail::net
