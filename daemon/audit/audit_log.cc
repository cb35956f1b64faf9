#include "daemon/audit/audit_log.h"

#include <unistd.h>

#include <filesystem>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "daemon/audit/audit_reader.h"
#include "daemon/audit/audit_writer.h"

namespace agentjail {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxQueuedRows = 20000;
constexpr size_t kMaxQueuedBytes = 96 << 20;
constexpr size_t kBatchRows = 32;  // A hook's row waits for at most one batch.
constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kCommitBytes = 12 << 10;  // What any commit adds to the write-ahead log.
constexpr size_t kMaintenanceBytes = 8 << 20;
constexpr char kSetAsideSuffix[] = ".corrupt-";
constexpr char kSetAsideRule[] = "audit/set-aside";

size_t SizeOf(const AuditEvent& event) {
  size_t size = event.subject.size() + event.reason.size();
  for (const auto& [name, value] : event.details) size += value.size();
  return size + event.request_body.size() + event.response_body.size();
}

void DropBodies(AuditEvent& event, const char* why) {
  if (event.request_body.empty() && event.response_body.empty()) return;
  std::string().swap(event.request_body);
  std::string().swap(event.response_body);
  event.details["bodies"] = std::string("not stored: ") + why;
}

StoredRow RowAboutTheLog(const char* rule, std::string subject, std::string reason) {
  return ToStoredRow(
      {.kind = "file", .rule = rule, .subject = std::move(subject), .reason = std::move(reason)},
      MicrosecondsNow());
}

// A new log verifies, which says nothing of the one that it replaced.
void NoteSetAsideLog(Database& database, v1::AuditVerification& result) {
  v1::AuditQuery first;
  first.set_id(1);
  const v1::AuditPage page = ReadAuditPage(database, first);
  if (page.rows().empty() || page.rows(0).rule() != kSetAsideRule) return;
  const std::string& old_log = page.rows(0).subject();
  if (access(old_log.c_str(), F_OK) != 0) return;
  result.set_bad_row(1);
  result.set_problem("it replaces a corrupt one; once you have looked at " + old_log +
                     ", move that away");
}

}  // namespace

AuditLog::AuditLog(std::string path, UniqueFd spool)
    : path_(std::move(path)), spool_(std::move(spool)) {
  try {
    Write([](AuditWriter&) {});
  } catch (const DatabaseError& error) {
    if (!error.passing()) throw;
  }
  for (QueuedRow& row : spool_.Recover()) {
    queued_bytes_ += SizeOf(row.event);
    queue_.push_back(std::move(row));
  }
  thread_ = std::thread([this] { Run(); });
}

AuditLog::~AuditLog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  thread_.join();
  while (Drain()) {
  }
  if (writer_) writer_->CheckpointOnClose();
}

AuditWriter& AuditLog::Writer() {
  if (writer_ && writer_->FileHasMoved()) writer_.reset();
  if (writer_) return *writer_;
  writer_ = std::make_unique<AuditWriter>(path_);
  ++files_opened_;
  return *writer_;
}

void AuditLog::SetAside(const std::string& cause) {
  writer_.reset();
  ++files_set_aside_;
  const std::string aside = path_ + kSetAsideSuffix + std::to_string(MicrosecondsNow());
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (rename((path_ + suffix).c_str(), (aside + suffix).c_str()) == -1 && errno != ENOENT) {
      ThrowErrno("set aside", path_ + suffix);
    }
  }
  StoredRow first = RowAboutTheLog(kSetAsideRule, aside, cause);
  Writer().Append({&first, 1});
}

void AuditLog::Write(const std::function<void(AuditWriter&)>& write) try {
  const auto began = std::chrono::steady_clock::now();
  const std::lock_guard lock(writer_mutex_);
  // Callers that queued behind one wait for a lock share its outcome, or the last would wait long.
  if (locked_ && locked_at_ > began) throw DatabaseError(*locked_);
  try {
    write(Writer());
  } catch (const DatabaseError& error) {
    if (error.code() == SQLITE_BUSY) {
      locked_ = std::make_unique<DatabaseError>(error);
      locked_at_ = std::chrono::steady_clock::now();
    }
    if (!error.corrupt()) throw;
    SetAside(error.what());
    write(Writer());
  }
} catch (const std::exception& error) {
  const std::lock_guard lock(mutex_);
  failure_ = error.what();
  throw;
}

void AuditLog::Inspect(const std::function<void(Database&)>& read) {
  size_t batches = 0;
  {
    const std::lock_guard lock(mutex_);
    batches = queue_.size() + 1;  // Rows that arrive meanwhile must not keep a reader waiting.
  }
  while (batches-- > 0 && Drain()) {
  }
  int seen_aside = 0;
  try {
    std::unique_lock lock(writer_mutex_);
    seen_aside = files_set_aside_;
    Writer();
    Database database(path_);
    lock.unlock();
    read(database);
  } catch (const DatabaseError& error) {
    if (!error.corrupt()) throw;
    const std::lock_guard lock(writer_mutex_);
    if (seen_aside == files_set_aside_) SetAside(error.what());
    throw UserError(std::string(error.what()) + "; it was set aside, and a new log has begun");
  }
}

void AuditLog::Append(std::vector<StoredRow>& rows) {
  if (rows.empty()) return;
  Write([&](AuditWriter& writer) { writer.Append(rows); });
  const std::lock_guard lock(mutex_);
  failure_.clear();
  ++appends_;
  growth_ += kCommitBytes;
  for (const StoredRow& row : rows) {
    growth_ += row.subject.size() + row.details.size();
    // A piece that was there already takes no room, but its use is written too.
    for (const auto* body : {&row.request, &row.response}) {
      for (const BodyPiece& piece : *body) growth_ += piece.compressed.size();
    }
  }
  appended_.notify_all();
  if (growth_ < kMaintenanceBytes) return;
  growth_ = 0;
  maintenance_due_ = true;
  work_.notify_one();
}

void AuditLog::Record(AuditEvent event) {
  std::vector<StoredRow> rows;
  rows.push_back(ToStoredRow(event, MicrosecondsNow()));
  Append(rows);
}

void AuditLog::RecordSoon(AuditEvent event) {
  QueuedRow row{std::move(event), MicrosecondsNow()};
  const std::string encoded = AuditSpool::Encode(row);
  const std::lock_guard lock(mutex_);
  if (queued_bytes_ + SizeOf(row.event) > kMaxQueuedBytes) {
    DropBodies(row.event, "the log fell behind");
  }
  if (queue_.size() >= kMaxQueuedRows || queued_bytes_ > kMaxQueuedBytes + kBatchBytes) {
    ++dropped_;
    return;
  }
  spool_.Add(encoded);
  queued_bytes_ += SizeOf(row.event);
  queue_.push_back(std::move(row));
  work_.notify_one();
}

std::vector<StoredRow> AuditLog::Unwritten(const std::vector<QueuedRow>& batch) {
  std::vector<StoredRow> rows;
  for (const QueuedRow& queued : batch) {
    StoredRow row = ToStoredRow(queued.event, queued.time);
    bool written = false;
    if (queued.recovered) Write([&](AuditWriter& writer) { written = writer.Has(row); });
    if (!written) rows.push_back(std::move(row));
  }
  return rows;
}

// Writes one batch, and returns whether it did. What cannot be written goes back on the queue.
bool AuditLog::Drain() {
  const std::lock_guard draining(drain_mutex_);
  std::unique_lock lock(mutex_);
  std::vector<QueuedRow> batch;
  size_t bytes = 0;
  for (; !queue_.empty() && batch.size() < kBatchRows && bytes < kBatchBytes; queue_.pop_front()) {
    bytes += SizeOf(queue_.front().event);
    batch.push_back(std::move(queue_.front()));
  }
  if (batch.empty()) return false;
  queued_bytes_ -= bytes;
  const int64_t dropped = std::exchange(dropped_, 0);
  lock.unlock();

  bool locked = false;
  try {
    std::vector<StoredRow> rows = Unwritten(batch);
    if (dropped > 0) {
      rows.push_back(RowAboutTheLog("audit/dropped", std::to_string(dropped) + " rows were dropped",
                                    "they came faster than they could be written"));
    }
    Append(rows);
    const std::lock_guard written(mutex_);
    if (queue_.empty()) spool_.Clear();
    return true;
  } catch (const std::exception& error) {
    const auto* from_database = dynamic_cast<const DatabaseError*>(&error);
    locked = from_database != nullptr && from_database->code() == SQLITE_BUSY;
  }
  lock.lock();
  dropped_ += dropped;
  for (auto row = batch.rbegin(); row != batch.rend(); ++row) {
    if (!locked) DropBodies(row->event, "the disk was full or failing");
    queued_bytes_ += SizeOf(row->event);
    queue_.push_front(std::move(*row));
  }
  return false;
}

v1::AuditPage AuditLog::Read(const v1::AuditQuery& query) {
  std::unique_lock lock(mutex_);
  const int64_t seen = appends_;
  lock.unlock();
  v1::AuditPage page;
  Inspect([&](Database& database) { page = ReadAuditPage(database, query); });
  if (!query.wait() || !page.rows().empty()) return page;
  lock.lock();
  appended_.wait_for(lock, 500ms, [&] { return appends_ != seen; });
  return page;
}

v1::AuditVerification AuditLog::Verify() {
  v1::AuditVerification verification;
  Inspect([&](Database& database) { verification = VerifyAuditChain(database); });
  if (verification.problem().empty()) {
    Inspect([&](Database& database) { NoteSetAsideLog(database, verification); });
  }
  return verification;
}

std::vector<std::string> AuditLog::Problems() {
  std::vector<std::string> problems;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(ParentOf(path_), ignored)) {
    const std::string file = entry.path();
    if (file.starts_with(path_ + kSetAsideSuffix) && std::isdigit(file.back()) != 0) {
      problems.push_back("a corrupt audit log was set aside as " + file +
                         "; recover or remove it when you like");
    }
  }
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) problems.push_back(failure_);
  return problems;
}

void AuditLog::SetRetention(RetentionSource source) {
  const std::scoped_lock lock(retention_mutex_, mutex_);
  retention_ = std::move(source);
  maintenance_due_ = retention_ != nullptr;
  work_.notify_one();
}

void AuditLog::Prune(const Retention& retention, const ClockReading& now) {
  int64_t last_expired = 0;
  int64_t of_file = 0;
  Write([&](AuditWriter& writer) {
    last_expired = writer.LastExpiredRow(retention.max_age, now);
    of_file = files_opened_;
  });
  while (true) {
    bool pruned = false;
    Write([&](AuditWriter& writer) {
      // A new file numbers its rows afresh.
      pruned = files_opened_ == of_file && writer.PruneSome(last_expired, retention.max_bytes);
    });
    if (!pruned) return;
    Drain();
    std::unique_lock lock(mutex_);  // The pause lets waiting hooks write.
    if (work_.wait_for(lock, 1ms, [this] { return stopping_; })) return;
  }
}

void AuditLog::Maintain(std::unique_ptr<Database>& checkpointer) {
  // On a full disk either step may make room for the other.
  const auto attempt = [this](const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
    }
  };
  attempt([this] {
    std::unique_lock lock(retention_mutex_);
    const auto retention = retention_ ? retention_() : std::nullopt;
    lock.unlock();
    if (retention) Prune(*retention);
  });
  attempt([&] {
    if (!checkpointer || checkpointer->FileHasMoved()) {
      Write([&](AuditWriter&) { checkpointer = std::make_unique<Database>(path_); });
    }
    checkpointer->Execute("PRAGMA wal_checkpoint(PASSIVE)");
  });
}

void AuditLog::Run() {
  std::unique_ptr<Database> checkpointer;  // Its own connection, so that no hook waits for a sync.
  std::unique_lock lock(mutex_);
  auto next_maintenance = std::chrono::steady_clock::now() + 1h;
  while (true) {
    work_.wait_until(lock, next_maintenance,
                     [this] { return stopping_ || maintenance_due_ || !queue_.empty(); });
    if (stopping_) return;
    const auto now = std::chrono::steady_clock::now();
    const bool maintain = std::exchange(maintenance_due_, false) || now >= next_maintenance;
    if (maintain) next_maintenance = now + 1h;
    lock.unlock();
    const bool wrote = Drain();
    if (maintain) Maintain(checkpointer);
    lock.lock();
    if (!wrote && !queue_.empty() && !failure_.empty()) {
      work_.wait_for(lock, 1s, [this] { return stopping_; });
    }
  }
}

}  // namespace agentjail
