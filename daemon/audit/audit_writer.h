#pragma once

#include <optional>
#include <span>
#include <string>

#include "daemon/audit/database.h"
#include "daemon/audit/stored_row.h"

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

  // Removes one batch of the oldest rows, if they are from before `oldest_time` or the file holds
  // more than `max_bytes`. Returns how many.
  int64_t PruneSome(int64_t oldest_time, int64_t max_bytes);

  bool FileHasMoved() const { return database_.FileHasMoved(); }

  // Makes closing leave one self-contained file. Not for a file that is corrupt.
  void CheckpointOnClose();

 private:
  void ReadHead();
  void Insert(std::span<StoredRow> rows);

  Database database_;
  Statement insert_event_;
  Statement insert_bodies_;
  int64_t last_id_ = 0;
  std::string last_hash_;
};

}  // namespace agentjail
