#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "daemon/audit/audit_sink.h"

namespace agentjail {

// A row on its way to the database.
struct QueuedRow {
  AuditEvent event;
  int64_t time = 0;
  bool recovered = false;  // An earlier process queued it, and may have written it too.
};

// A copy of the queued rows, less their bodies, in a memory file that outlives this process. The
// rows are not redacted yet, so the file must never be one on a disk. For one thread at a time.
class AuditSpool {
 public:
  // With no file it keeps nothing.
  explicit AuditSpool(UniqueFd file) : file_(std::move(file)) {}

  // What an earlier process left. Call it once, first.
  std::vector<QueuedRow> Recover();

  static std::string Encode(const QueuedRow& row);

  // Past 8 MiB, or if the file fails, the row has no copy.
  void Add(std::string_view encoded);

  // Every row has reached the database.
  void Clear();

 private:
  UniqueFd file_;
  off_t size_ = 0;
};

}  // namespace agentjail
