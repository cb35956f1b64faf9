#include "daemon/audit/body_pieces.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>

#include "base/digest.h"

namespace agentjail {
namespace {

constexpr size_t kMaxPieceBytes = 64 << 10;
constexpr int kPieceCompressionLevel = 3;

// A fixed random number for each byte, from SplitMix64.
constexpr std::array<uint64_t, 256> kByteHashes = [] {
  std::array<uint64_t, 256> hashes = {};
  uint64_t state = 0;
  for (uint64_t& hash : hashes) {
    hash = state += 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 30) * 0xBF58476D1CE4E5B9;
    hash = (hash ^ hash >> 27) * 0x94D049BB133111EB;
    hash ^= hash >> 31;
  }
  return hashes;
}();

// A piece ends where a rolling hash of the last 64 bytes starts with enough zeros.
size_t FirstPieceSize(std::string_view text, size_t usual_size) {
  const size_t longest = std::min({text.size(), 8 * usual_size, kMaxPieceBytes});
  const int ignored_bits = 64 - std::countr_zero(usual_size);
  uint64_t hash = 0;
  for (size_t size = usual_size / 4; size < longest; ++size) {
    hash = (hash << 1) + kByteHashes[static_cast<unsigned char>(text[size])];
    if (hash >> ignored_bits == 0) return size + 1;
  }
  return longest;
}

}  // namespace

std::vector<BodyPiece> CutIntoPieces(std::string_view body, size_t usual_size) {
  if (body.empty()) return {};
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  std::string buffer(ZSTD_compressBound(kMaxPieceBytes), '\0');
  std::vector<BodyPiece> pieces;
  while (!body.empty()) {
    const std::string_view text = body.substr(0, FirstPieceSize(body, usual_size));
    body.remove_prefix(text.size());
    const size_t size = ZSTD_compressCCtx(context.get(), buffer.data(), buffer.size(), text.data(),
                                          text.size(), kPieceCompressionLevel);
    if (ZSTD_isError(size) != 0) throw std::bad_alloc();
    pieces.push_back({Sha256Digest(text), buffer.substr(0, size)});
  }
  return pieces;
}

std::optional<std::string> ExpandPiece(std::string_view compressed) {
  const auto size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
  if (size == 0 || size > kMaxPieceBytes) return std::nullopt;  // Its errors are huge numbers.
  std::string text(size, '\0');
  if (ZSTD_decompress(text.data(), size, compressed.data(), compressed.size()) != size) {
    return std::nullopt;
  }
  return text;
}

}  // namespace agentjail
