#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>

#include "daemon/audit/body_store.h"
#include "daemon/audit/database.h"
#include "daemon/audit/stored_row.h"
#include "daemon/host/clocks.h"

namespace agentjail {

// The one connection that changes the audit database. Throws DatabaseError.
class AuditWriter {
 public:
  // Makes the file if it is absent, and brings its schema up to date.
  explicit AuditWriter(const std::string& path);

  // Numbers, chains and commits the rows: all or none.
  void Append(std::span<StoredRow> rows);

  // Whether a row of that time, kind and subject is stored.
  bool Has(const StoredRow& row);

  // See row_ages.h.
  int64_t LastExpiredRow(std::chrono::seconds max_age, const ClockReading& now);

  // Removes one batch of the rows up to `last_expired`. If the file holds more than `max_bytes`, it
  // removes the oldest bodies, and rows only once none is left. Returns whether anything went.
  bool PruneSome(int64_t last_expired, int64_t max_bytes);

  bool FileHasMoved() const { return database_.FileHasMoved(); }

  // Makes closing leave one self-contained file. Not for a file that is corrupt.
  void CheckpointOnClose();

 private:
  void ReadHead();
  void Insert(std::span<StoredRow> rows);
  int64_t UsedBytes();
  bool PruneBodies(int64_t last_expired, int64_t max_bytes);
  bool PruneRows(int64_t last_expired, int64_t max_bytes);

  Database database_;
  Statement insert_event_;
  BodyWriter bodies_;
  int64_t last_id_ = 0;
  std::string last_hash_;
};

}  // namespace agentjail
