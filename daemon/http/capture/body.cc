#include "daemon/http/capture/body.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"

namespace agentjail {
namespace {

using Block = std::array<char, 32768>;

std::string Inflate(std::string_view data, size_t limit) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) return {};  // 32: either header.
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(data.data()));
  stream.avail_in = data.size();
  std::string text;
  Block block;
  for (int result = Z_OK; result == Z_OK && text.size() < limit;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    result = inflate(&stream, Z_NO_FLUSH);
    text.append(block.data(), block.size() - stream.avail_out);
  }
  return text;
}

std::string Unzstd(std::string_view data, size_t limit) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!context) return {};
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, 23);  // HTTP's limit, 8 MiB.
  ZSTD_inBuffer input{data.data(), data.size(), 0};
  std::string text;
  Block block;
  while (text.size() < limit) {
    ZSTD_outBuffer output{block.data(), block.size(), 0};
    if (ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input))) break;
    text.append(block.data(), output.pos);
    if (input.pos == input.size && output.pos < output.size) break;
  }
  return text;
}

bool IsText(std::string_view data) {
  return std::ranges::none_of(data.substr(0, 4096), [](unsigned char c) {
    return c < '\t' || (c > '\r' && c < ' ' && c != '\x1b');
  });
}

}  // namespace

std::optional<std::string> Decompress(std::string_view data, std::string_view encoding,
                                      size_t limit) {
  const std::string name = ToLower(encoding);
  std::string text;
  if (name.empty() || name == "identity") {
    text = data;
  } else if (name == "gzip" || name == "x-gzip" || name == "deflate") {
    text = Inflate(data, limit);
  } else if (name == "zstd") {
    text = Unzstd(data, limit);
  } else {
    return std::nullopt;
  }
  text.resize(std::min(text.size(), limit));
  return text;
}

void CapturedBody::Add(std::string_view data) {
  size_ += static_cast<long long>(data.size());
  if (cut_) return;
  const std::string_view fitting = data.substr(0, limit_ - kept_.size());
  const bool afforded = budget_.Take(fitting.size());
  if (afforded) kept_ += fitting;
  cut_ = !afforded || fitting.size() < data.size();
}

CapturedBody::Stored CapturedBody::Decode(std::string_view encoding) const {
  if (size_ == 0 || limit_ == 0) return {};
  auto text = Decompress(kept_, encoding, limit_ + 1);
  if (!text || (text->empty() && !cut_)) return {.note = "not stored: cannot be decompressed"};
  if (!IsText(*text)) return {.note = "not stored: binary"};
  if (!cut_ && text->size() <= limit_) return {.text = std::move(*text)};

  // The first part of a token has no shape that redaction knows, so cut between words.
  const size_t word_end = text->find_last_of(" \n\",&");
  if (word_end != text->npos && text->size() - word_end < 4096) text->resize(word_end + 1);
  text->resize(std::min(text->size(), limit_));
  const std::string note = "cut after " + std::to_string(text->size()) + " bytes";
  return {.text = std::move(*text), .note = note};
}

}  // namespace agentjail
