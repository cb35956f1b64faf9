#include "daemon/audit/audit_writer.h"

#include <fcntl.h>

#include <array>

#include "base/error.h"
#include "base/unique_fd.h"
#include "daemon/audit/row_ages.h"

namespace agentjail {
namespace {

// `PRAGMA user_version` counts those that have run. Add to the end; never edit one.
constexpr std::array kMigrations = {
    // AUTOINCREMENT remembers the highest ID, which shows when the newest rows were removed.
    // `pruned` has one row: the last one that retention removed, where the chain now starts.
    R"(CREATE TABLE events (
         id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, session TEXT NOT NULL,
         kind TEXT NOT NULL, verdict TEXT NOT NULL, rule TEXT NOT NULL, subject TEXT NOT NULL,
         reason TEXT NOT NULL, details TEXT NOT NULL, body_hash BLOB NOT NULL, hash BLOB NOT NULL);
       CREATE INDEX events_by_session ON events (session);
       CREATE TABLE bodies (id INTEGER PRIMARY KEY, request BLOB NOT NULL, response BLOB NOT NULL);
       CREATE TABLE pruned (id INTEGER NOT NULL, hash BLOB NOT NULL);
       INSERT INTO pruned VALUES (0, x'');)",
    // A partial index costs the usual row, which is allowed, nothing.
    R"(CREATE INDEX events_by_time ON events (time);
       CREATE INDEX denials ON events (verdict) WHERE verdict = 'deny';
       CREATE INDEX denials_by_session ON events (session, verdict) WHERE verdict = 'deny';)",
    // A piece goes with the bodies of `last_row`, the newest that use it. Its bytes lie apart, so
    // that each use rewrites few pages. `pruned.bodies` is the last row that lost its bodies.
    R"(ALTER TABLE bodies ADD COLUMN in_pieces INTEGER NOT NULL DEFAULT 0;
       ALTER TABLE pruned ADD COLUMN bodies INTEGER NOT NULL DEFAULT 0;
       CREATE TABLE pieces (
         id INTEGER PRIMARY KEY, last_row INTEGER NOT NULL, digest BLOB NOT NULL UNIQUE);
       CREATE TABLE piece_bytes (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
       CREATE TABLE ages (
         id INTEGER PRIMARY KEY, last_row INTEGER NOT NULL, elapsed INTEGER NOT NULL,
         date INTEGER NOT NULL, boot TEXT NOT NULL, uptime INTEGER NOT NULL);)",
};

constexpr int kPruneBatchRows = 500;
constexpr int64_t kPruneBatchBytes = 4 << 20;

void Migrate(Database& database, const std::string& path) {
  const auto latest = static_cast<int64_t>(kMigrations.size());
  if (database.Integer("PRAGMA user_version") == latest) return;
  Transaction transaction(database);
  const int64_t version = database.Integer("PRAGMA user_version");
  if (version > latest || version < 0) {
    throw UserError(path + " was written by a newer agentjail; upgrade, or move the file away");
  }
  for (int64_t next = version; next < latest; ++next) database.Execute(kMigrations.at(next));
  database.Execute(("PRAGMA user_version = " + std::to_string(latest)).c_str());
  transaction.Commit();
  // A failure here costs only the space that the write-ahead log keeps.
  sqlite3_wal_checkpoint_v2(database.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
}

void CreatePrivateFile(const std::string& path) {
  // SQLite would make it readable by all. An existing file must not be opened: closing a
  // descriptor drops the locks that SQLite holds on it.
  const UniqueFd fresh(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fresh && (errno == ENOSPC || errno == EDQUOT)) {
    throw DatabaseError(SQLITE_FULL, path, "there is no room to create it");
  }
  if (!fresh && errno != EEXIST) ThrowErrno("create", path);
  if (!fresh) return;
  // These belong to a file that somebody removed.
  for (const char* suffix : {"-wal", "-shm"}) unlink((path + suffix).c_str());
}

Database OpenMigrated(const std::string& path) {
  CreatePrivateFile(path);
  Database database(path);
  if (database.Integer("PRAGMA page_count") == 0) {
    database.Execute("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL");
  }
  database.Execute("PRAGMA journal_mode = WAL");
  Migrate(database, path);
  // A commit survives the daemon's death without a sync. Checkpoints do sync, so the log's own
  // thread runs them; the automatic one is for when it falls behind.
  database.Execute(
      "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000;"
      "PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -512; PRAGMA secure_delete = "
      "FAST");
  return database;
}

}  // namespace

AuditWriter::AuditWriter(const std::string& path) try
    : database_(OpenMigrated(path)),
      insert_event_(database_,
                    "INSERT INTO events (id, time, session, kind, verdict, rule, subject, reason,"
                    " details, body_hash, hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
      bodies_(database_) {
  ReadHead();
} catch (const DatabaseError& error) {
  // Our own statements fail so only on tables that are missing, or not ours.
  if (error.code() == SQLITE_ERROR) {
    throw DatabaseError(SQLITE_CORRUPT, path, "its tables are not those of an audit log");
  }
}

bool AuditWriter::Has(const StoredRow& row) {
  Statement same(database_, "SELECT 1 FROM events WHERE time = ? AND kind = ? AND subject = ?");
  return same.Bind(row.time).Bind(row.kind).Bind(row.subject).Step();
}

void AuditWriter::ReadHead() {
  Statement newest(database_, "SELECT id, hash FROM events ORDER BY id DESC LIMIT 1");
  Statement pruned(database_, "SELECT id, hash FROM pruned");
  for (Statement* head : {&pruned, &newest}) {
    if (!head->Step()) continue;
    last_id_ = head->Integer(0);
    last_hash_ = head->Bytes(1);
  }
  last_id_ = std::max(last_id_, database_.Integer("SELECT seq FROM sqlite_sequence"));
}

void AuditWriter::Append(std::span<StoredRow> rows) {
  try {
    Insert(rows);
  } catch (const DatabaseError& error) {
    if (error.code() != SQLITE_CONSTRAINT) throw;
    ReadHead();  // Another daemon wrote the last rows, as it handed over.
    Insert(rows);
  }
}

void AuditWriter::Insert(std::span<StoredRow> rows) {
  std::optional<Transaction> transaction;
  if (rows.size() != 1 || !rows[0].body_hash.empty()) transaction.emplace(database_);
  int64_t id = last_id_;
  std::string hash = last_hash_;
  for (StoredRow& row : rows) {
    row.id = ++id;
    hash = ChainHash(hash, row);
    insert_event_.Bind(row.id).Bind(row.time).Bind(row.session).Bind(row.kind).Bind(row.verdict);
    insert_event_.Bind(row.rule).Bind(row.subject).Bind(row.reason).Bind(row.details);
    insert_event_.BindBlob(row.body_hash).BindBlob(hash).Step();
    if (!row.body_hash.empty()) bodies_.Add(row);
  }
  if (transaction) transaction->Commit();
  last_id_ = id;
  last_hash_ = std::move(hash);
}

int64_t AuditWriter::LastExpiredRow(std::chrono::seconds max_age, const ClockReading& now) {
  return agentjail::LastExpiredRow(database_, max_age, now);
}

int64_t AuditWriter::UsedBytes() {
  const int64_t pages =
      database_.Integer("PRAGMA page_count") - database_.Integer("PRAGMA freelist_count");
  return pages * database_.Integer("PRAGMA page_size");
}

bool AuditWriter::PruneSome(int64_t last_expired, int64_t max_bytes) {
  Transaction transaction(database_);
  if (!PruneBodies(last_expired, max_bytes) && !PruneRows(last_expired, max_bytes)) return false;
  database_.Execute("PRAGMA incremental_vacuum");
  transaction.Commit();
  return true;
}

// What a body frees depends on what later ones share with it, so the file is measured after each.
bool AuditWriter::PruneBodies(int64_t last_expired, int64_t max_bytes) {
  int64_t work = 0;
  for (int64_t oldest = 0; work < kPruneBatchBytes && (oldest = bodies_.Oldest()) != 0;) {
    if (oldest > last_expired && UsedBytes() <= max_bytes) break;
    work += bodies_.RemoveOldest();
  }
  return work > 0 || bodies_.RemoveOrphans() > 0;
}

bool AuditWriter::PruneRows(int64_t last_expired, int64_t max_bytes) {
  const int64_t excess = UsedBytes() - max_bytes;
  int64_t last = 0;
  {
    Statement oldest(database_,
                     "SELECT id, 120 + length(subject) + length(reason) + length(details)"
                     " FROM events ORDER BY id");
    for (int64_t count = 0, bytes = 0;
         count < kPruneBatchRows && bytes < kPruneBatchBytes && oldest.Step(); ++count) {
      if (bytes >= excess && oldest.Integer(0) > last_expired) break;
      last = oldest.Integer(0);
      bytes += oldest.Integer(1);
    }
  }
  if (last == 0) return false;
  for (const char* sql :
       {"UPDATE pruned SET id = ?1, hash = (SELECT hash FROM events WHERE id = ?1)",
        "DELETE FROM events WHERE id <= ?"}) {
    Statement(database_, sql).Bind(last).Step();
  }
  return true;
}

void AuditWriter::CheckpointOnClose() {
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
}

}  // namespace agentjail
