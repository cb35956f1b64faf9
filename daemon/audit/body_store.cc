#include "daemon/audit/body_store.h"

#include <zlib.h>

#include "base/digest.h"
#include "base/error.h"

namespace agentjail {
namespace {

constexpr size_t kMaxRememberedDigests = 50'000;
constexpr int64_t kWorkOfOnePiece = 512;

// A list holds the difference of each piece's ID from the one before, as a zigzag varint. Most
// take one byte, since pieces recur in the order in which they were first stored.
void AppendDifference(std::string& list, int64_t difference) {
  uint64_t bits = static_cast<uint64_t>(difference) << 1 ^ (difference < 0 ? UINT64_MAX : 0);
  for (; bits >= 0x80; bits >>= 7) list += static_cast<char>(bits | 0x80);
  list += static_cast<char>(bits);
}

// A damaged list gives IDs that name no piece, or the wrong ones.
std::vector<int64_t> PiecesIn(std::string_view list) {
  std::vector<int64_t> pieces;
  uint64_t piece = 0;
  uint64_t bits = 0;
  unsigned shift = 0;
  for (const unsigned char byte : list) {
    bits |= uint64_t{byte & 0x7FU} << shift % 64;
    shift += 7;
    if (byte >= 0x80) continue;
    piece += bits >> 1 ^ ((bits & 1) != 0 ? UINT64_MAX : 0);
    pieces.push_back(static_cast<int64_t>(piece));
    bits = shift = 0;
  }
  if (shift != 0) pieces.push_back(0);
  return pieces;
}

[[noreturn]] void ThrowDamagedBody() {
  throw UserError("a recorded body is damaged; run: agentjailctl audit verify");
}

std::string InflateWholeBody(std::string_view compressed) {
  if (compressed.empty()) return "";
  for (size_t room = compressed.size() * 8;; room *= 4) {
    std::string body(std::min(room, 2 * kMaxAuditBody), '\0');
    uLongf size = body.size();
    const int result =
        uncompress(reinterpret_cast<Bytef*>(body.data()), &size,
                   reinterpret_cast<const Bytef*>(compressed.data()), compressed.size());
    if (result == Z_OK) return body.substr(0, size);
    if (result != Z_BUF_ERROR || room >= 2 * kMaxAuditBody) ThrowDamagedBody();
  }
}

struct BodiesRecord {
  bool in_pieces = false;
  std::string request;
  std::string response;
};

std::optional<BodiesRecord> FindBodies(Database& database, int64_t row) {
  Statement found(database, "SELECT in_pieces, request, response FROM bodies WHERE id = ?");
  if (!found.Bind(row).Step()) return std::nullopt;
  return BodiesRecord{found.Integer(0) != 0, found.Bytes(1), found.Bytes(2)};
}

}  // namespace

BodyWriter::BodyWriter(Database& database)
    : database_(database),
      insert_bodies_(database,
                     "REPLACE INTO bodies (id, request, response, in_pieces) VALUES (?, ?, ?, 1)"),
      use_piece_(database,
                 "INSERT INTO pieces (last_row, digest) VALUES (?1, ?2)"
                 " ON CONFLICT (digest) DO UPDATE SET last_row = ?1 RETURNING id"),
      insert_piece_bytes_(database, "INSERT OR IGNORE INTO piece_bytes (id, bytes) VALUES (?, ?)") {
}

void BodyWriter::Add(const StoredRow& row) {
  const std::string request = AddPieces(row.id, row.request);
  const std::string response = AddPieces(row.id, row.response);
  insert_bodies_.Bind(row.id).BindBlob(request).BindBlob(response).Step();
}

std::string BodyWriter::AddPieces(int64_t row, const std::vector<BodyPiece>& pieces) {
  std::string list;
  int64_t previous = 0;
  for (const BodyPiece& piece : pieces) {
    use_piece_.Bind(row).BindBlob(piece.digest).Step();
    const int64_t id = use_piece_.Integer(0);
    use_piece_.Step();
    insert_piece_bytes_.Bind(id).BindBlob(piece.compressed).Step();
    AppendDifference(list, id - previous);
    previous = id;
  }
  return list;
}

int64_t BodyWriter::Oldest() { return database_.Integer("SELECT min(id) FROM bodies"); }

int64_t BodyWriter::RemoveOldest() {
  const int64_t row = Oldest();
  const BodiesRecord bodies = FindBodies(database_, row).value_or(BodiesRecord());
  int64_t work = kWorkOfOnePiece + std::ssize(bodies.request) + std::ssize(bodies.response);
  if (bodies.in_pieces) {
    Statement remove(database_, "DELETE FROM pieces WHERE id = ? AND last_row <= ?");
    Statement remove_bytes(database_, "DELETE FROM piece_bytes WHERE id = ?");
    for (const std::string* list : {&bodies.request, &bodies.response}) {
      for (const int64_t piece : PiecesIn(*list)) {
        remove.Bind(piece).Bind(row).Step();
        if (sqlite3_changes(database_.get()) > 0) remove_bytes.Bind(piece).Step();
        work += kWorkOfOnePiece;
      }
    }
  }
  for (const char* sql :
       {"DELETE FROM bodies WHERE id = ?", "UPDATE pruned SET bodies = max(bodies, ?)"}) {
    Statement(database_, sql).Bind(row).Step();
  }
  return work;
}

int64_t BodyWriter::RemoveOrphans() {
  if (Oldest() != 0) return 0;
  database_.Execute(
      "DELETE FROM piece_bytes WHERE id IN (SELECT id FROM pieces ORDER BY id LIMIT 2000);"
      "DELETE FROM pieces WHERE id IN (SELECT id FROM pieces ORDER BY id LIMIT 2000)");
  return sqlite3_changes(database_.get());
}

BodyReader::BodyReader(Database& database)
    : database_(database),
      last_pruned_(database.Integer("SELECT bodies FROM pruned")),
      select_piece_(database, "SELECT bytes FROM piece_bytes WHERE id = ?") {}

std::optional<std::string> BodyReader::ReadPiece(int64_t piece) {
  if (!select_piece_.Bind(piece).Step()) return std::nullopt;
  const std::string compressed = select_piece_.Bytes(0);
  select_piece_.Step();
  return ExpandPiece(compressed);
}

std::string BodyReader::Assemble(std::string_view list) {
  std::string body;
  for (const int64_t piece : PiecesIn(list)) {
    const std::optional<std::string> text = ReadPiece(piece);
    if (!text || body.size() > 2 * kMaxAuditBody) ThrowDamagedBody();
    body += *text;
  }
  return body;
}

BodyReader::Bodies BodyReader::Read(int64_t row) {
  const std::optional<BodiesRecord> found = FindBodies(database_, row);
  if (!found) return {};
  if (found->in_pieces) return {Assemble(found->request), Assemble(found->response)};
  return {InflateWholeBody(found->request), InflateWholeBody(found->response)};
}

// From the text itself, not from the digests that are stored beside it.
std::string BodyReader::DigestsOf(std::string_view list) {
  if (digests_.size() > kMaxRememberedDigests) digests_.clear();
  std::string digests;
  for (const int64_t piece : PiecesIn(list)) {
    const auto [known, is_new] = digests_.try_emplace(piece);
    if (is_new) known->second = Sha256Digest(ReadPiece(piece).value_or(""));
    digests += known->second;
  }
  return digests;
}

std::string BodyReader::Hash(int64_t row) {
  const std::optional<BodiesRecord> found = FindBodies(database_, row);
  if (!found) return "";
  if (found->in_pieces) return HashOfPieces(DigestsOf(found->request), DigestsOf(found->response));
  return Sha256Digest(Sha256Digest(found->request) + Sha256Digest(found->response));
}

}  // namespace agentjail
