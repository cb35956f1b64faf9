#include "daemon/audit/stored_row.h"

#include <zlib.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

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

std::string StorableBody(std::string_view body) {
  if (body.empty()) return "";
  const std::string text = RedactAndCut(body, kMaxAuditBody);
  uLongf size = compressBound(text.size());
  std::string compressed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(compressed.data()), &size,
                reinterpret_cast<const Bytef*>(text.data()), text.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();
  }
  compressed.resize(size);
  compressed.shrink_to_fit();
  return compressed;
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
                .request = StorableBody(event.request_body),
                .response = StorableBody(event.response_body)};
  row.body_hash = BodyHash(row);
  return row;
}

std::string InflateBody(std::string_view compressed) {
  if (compressed.empty()) return "";
  for (size_t room = compressed.size() * 8;; room *= 4) {
    std::string body(std::min(room, 2 * kMaxAuditBody), '\0');
    uLongf size = body.size();
    const int result =
        uncompress(reinterpret_cast<Bytef*>(body.data()), &size,
                   reinterpret_cast<const Bytef*>(compressed.data()), compressed.size());
    if (result == Z_OK) return body.substr(0, size);
    if (result != Z_BUF_ERROR || room >= 2 * kMaxAuditBody) {
      throw UserError("a recorded body is damaged; run: agentjailctl audit verify");
    }
  }
}

std::string BodyHash(const StoredRow& row) {
  if (row.request.empty() && row.response.empty()) return "";
  return Sha256Digest(Sha256Digest(row.request) + Sha256Digest(row.response));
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
