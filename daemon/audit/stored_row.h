#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/audit/audit_sink.h"
#include "daemon/audit/body_pieces.h"

namespace agentjail {

inline constexpr size_t kMaxAuditText = 16 << 10;  // Of a subject, a reason or one detail.
inline constexpr size_t kMaxAuditBody = 32 << 20;

// An audit row as the database holds it.
struct StoredRow {
  int64_t id = 0;
  int64_t time = 0;  // Microseconds since 1970.
  std::string session;
  std::string kind;
  std::string verdict;
  std::string rule;
  std::string subject;
  std::string reason;
  std::string details;             // A JSON object.
  std::string body_hash;           // Empty if there are no bodies.
  std::vector<BodyPiece> request;  // Both only on the way in; see BodyReader.
  std::vector<BodyPiece> response;
};

// Redacts, cuts to size and compresses.
StoredRow ToStoredRow(const AuditEvent& event, int64_t time);

// These two are part of the stored format: changing either breaks every existing chain.
std::string HashOfPieces(std::string_view request_digests, std::string_view response_digests);
std::string ChainHash(std::string_view previous, const StoredRow& row);

}  // namespace agentjail
