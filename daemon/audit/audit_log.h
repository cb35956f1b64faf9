#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "daemon/audit/audit_sink.h"
#include "daemon/audit/audit_spool.h"
#include "daemon/host/clocks.h"

namespace agentjail {

class AuditWriter;
class Database;
class DatabaseError;
struct StoredRow;

namespace v1 {
class AuditPage;
class AuditQuery;
class AuditVerification;
}  // namespace v1

struct Retention {
  std::chrono::seconds max_age;
  int64_t max_bytes = 0;
};

// The audit database. Safe to call from any thread.
class AuditLog : public AuditSink {
 public:
  // Returns nothing while the limits are unknown; then nothing is pruned.
  using RetentionSource = std::function<std::optional<Retention>()>;

  // Sets a corrupt file aside and starts afresh. A lock or a full disk fails each Record until it
  // passes; any other failure is thrown. Queued rows outlast this process in the memory file
  // `spool`.
  explicit AuditLog(std::string path, UniqueFd spool = {});
  ~AuditLog() override;

  void Record(AuditEvent event) override;
  void RecordSoon(AuditEvent event) override;

  v1::AuditPage Read(const v1::AuditQuery& query);
  v1::AuditVerification Verify();

  // What a person should know: rows that cannot be written, a file that was set aside.
  std::vector<std::string> Problems();

  // `source` is asked on the log's own thread: now, hourly, and as the log grows. Once this
  // returns, the previous source is no longer in use.
  void SetRetention(RetentionSource source);
  void Prune(const Retention& retention, const ClockReading& now = ReadClocks());

 private:
  // These two need `writer_mutex_`.
  AuditWriter& Writer();
  void SetAside(const std::string& cause);

  // These two set a file aside that proves corrupt. Write then tries again, and Inspect throws.
  void Write(const std::function<void(AuditWriter&)>& write);
  void Inspect(const std::function<void(Database&)>& read);

  void Append(std::vector<StoredRow>& rows);
  std::vector<StoredRow> Unwritten(const std::vector<QueuedRow>& batch);
  bool Drain();
  void Maintain(std::unique_ptr<Database>& checkpointer);
  void Run();

  const std::string path_;

  std::mutex writer_mutex_;
  std::unique_ptr<AuditWriter> writer_;
  int64_t files_opened_ = 0;
  int files_set_aside_ = 0;
  std::unique_ptr<DatabaseError> locked_;            // The last failure on another program's lock,
  std::chrono::steady_clock::time_point locked_at_;  // and when it came.

  std::mutex drain_mutex_;  // Held while queued rows are on their way to the file.
  std::mutex retention_mutex_;
  RetentionSource retention_;

  std::mutex mutex_;  // Guards the rest; never held while the disk is used.
  std::condition_variable work_;
  std::condition_variable appended_;
  std::deque<QueuedRow> queue_;
  AuditSpool spool_;
  size_t queued_bytes_ = 0;
  int64_t dropped_ = 0;
  int64_t appends_ = 0;
  size_t growth_ = 0;  // Bytes written since the last maintenance.
  bool maintenance_due_ = false;
  std::string failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace agentjail
