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

namespace agentjail {

class AuditWriter;
class Database;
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

  // Sets a corrupt file aside and starts afresh. Throws on any other failure.
  explicit AuditLog(std::string path);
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
  void Prune(const Retention& retention);

 private:
  struct Queued {
    AuditEvent event;
    int64_t time = 0;
  };

  // These two need `writer_mutex_`.
  AuditWriter& Writer();
  void SetAside(const std::string& cause);

  void Append(std::vector<StoredRow>& rows);
  v1::AuditPage ReadOnce(const v1::AuditQuery& query);
  bool Drain();
  void Maintain(std::unique_ptr<Database>& checkpointer);
  void Run();

  const std::string path_;

  std::mutex writer_mutex_;
  std::unique_ptr<AuditWriter> writer_;

  std::mutex drain_mutex_;  // Held while queued rows are on their way to the file.
  std::mutex retention_mutex_;
  RetentionSource retention_;

  std::mutex mutex_;  // Guards the rest; never held across I/O.
  std::condition_variable work_;
  std::condition_variable appended_;
  std::deque<Queued> queue_;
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
