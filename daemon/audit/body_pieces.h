#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Each request to a model repeats the system prompt, the tools and the conversation so far. A body
// is therefore cut where its content says, so that the same text gives the same pieces wherever it
// stands, and each piece is stored once.
namespace agentjail {

struct BodyPiece {
  std::string digest;  // SHA-256 of the text.
  std::string compressed;
};

// The pieces are of about `usual_size` bytes, a power of two. Small ones repeat more often, and
// large ones compress better. Where the cuts fall is no part of the stored format.
std::vector<BodyPiece> CutIntoPieces(std::string_view body, size_t usual_size);

// Nothing if it is damaged.
std::optional<std::string> ExpandPiece(std::string_view compressed);

}  // namespace agentjail
