#include "daemon/audit/stored_row.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/text.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

// Most of a request is in the one before. A streamed response repeats itself instead.
constexpr size_t kRequestPieceBytes = 2 << 10;
constexpr size_t kResponsePieceBytes = 8 << 10;

// Redaction reads past the cut, so that a secret which straddles it is still recognised.
std::string RedactAndCut(std::string_view text, size_t limit) {
  constexpr size_t kLookAhead = 16 << 10;
  std::string kept = Redact(text.substr(0, limit + kLookAhead));
  if (kept.size() <= limit && text.size() <= limit + kLookAhead) return kept;
  kept.resize(std::min(kept.size(), limit));
  return kept + " [cut from " + std::to_string(text.size()) + " bytes]";
}

std::string StorableText(std::string_view text) {
  return text.empty() ? "" : ToValidUtf8(RedactAndCut(text, kMaxAuditText));
}

std::string DetailsJson(const AuditEvent& event) {
  nlohmann::json details = nlohmann::json::object();
  for (const auto& [name, value] : event.details) {
    details[ToValidUtf8(name)] = IsSecretKey(name) ? "[redacted]" : StorableText(value);
  }
  for (const auto& [name, figure] : event.figures) details[ToValidUtf8(name)] = figure;
  return details.dump();
}

std::vector<BodyPiece> StorableBody(std::string_view body, size_t piece_size) {
  if (body.empty()) return {};
  return CutIntoPieces(RedactAndCut(body, kMaxAuditBody), piece_size);
}

std::string JoinDigests(const std::vector<BodyPiece>& pieces) {
  std::string digests;
  for (const BodyPiece& piece : pieces) digests += piece.digest;
  return digests;
}

}  // namespace

StoredRow ToStoredRow(const AuditEvent& event, int64_t time) {
  StoredRow row{.time = time,
                .session = ToValidUtf8(event.session),
                .kind = event.kind,
                .verdict = event.verdict,
                .rule = ToValidUtf8(event.rule),
                .subject = StorableText(event.subject),
                .reason = StorableText(event.reason),
                .details = DetailsJson(event),
                .request = StorableBody(event.request_body, kRequestPieceBytes),
                .response = StorableBody(event.response_body, kResponsePieceBytes)};
  if (!row.request.empty() || !row.response.empty()) {
    row.body_hash = HashOfPieces(JoinDigests(row.request), JoinDigests(row.response));
  }
  return row;
}

std::string HashOfPieces(std::string_view request_digests, std::string_view response_digests) {
  std::string text = "pieces";
  AppendField(text, request_digests);
  AppendField(text, response_digests);
  return Sha256Digest(text);
}

std::string ChainHash(std::string_view previous, const StoredRow& row) {
  std::string text;
  AppendField(text, previous);
  AppendField(text, std::to_string(row.id));
  AppendField(text, std::to_string(row.time));
  for (const std::string* field : {&row.session, &row.kind, &row.verdict, &row.rule, &row.subject,
                                   &row.reason, &row.details, &row.body_hash}) {
    AppendField(text, *field);
  }
  return Sha256Digest(text);
}

}  // namespace agentjail
