#include "daemon/audit/database.h"

#include <sys/stat.h>

namespace agentjail {
namespace {

// Well within a hook's deadline, so that the hook can say why it denies.
constexpr int kLockWaitMilliseconds = 1000;

std::string RemedyFor(int code) {
  if (code == SQLITE_BUSY) return "; close the program that is writing to it";
  if (code == SQLITE_FULL || code == SQLITE_IOERR) return "; check the disk's free space";
  if (code == SQLITE_CANTOPEN || code == SQLITE_READONLY) return "; check its owner and mode";
  return "";
}

off_t BytesIn(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_size : -1;
}

}  // namespace

DatabaseError::DatabaseError(int code, const std::string& path, const std::string& message)
    : std::runtime_error("audit log " + path + ": " + message + RemedyFor(code)), code_(code) {}

Database::Database(std::string path) : path_(std::move(path)) {
  // SQLite would take it for a new one, and delete the rows in its write-ahead log.
  if (BytesIn(path_) == 0 && BytesIn(path_ + "-wal") > 0) {
    throw DatabaseError(SQLITE_CORRUPT, path_, "the file was emptied");
  }
  sqlite3* handle = nullptr;
  const int code =
      sqlite3_open_v2(path_.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) Fail(code);
  sqlite3_busy_timeout(handle, kLockWaitMilliseconds);
  // Only the connection that writes may fold the write-ahead log into the file as it closes.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

void Database::Execute(const char* sql) {
  const int code = sqlite3_exec(get(), sql, nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) Fail(code);
}

int64_t Database::Integer(const std::string& sql) {
  Statement statement(*this, sql);
  return statement.Step() ? statement.Integer(0) : 0;
}

bool Database::FileHasMoved() const {
  int moved = 0;
  sqlite3_file_control(get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Database::Fail(int code) const { throw DatabaseError(code, path_, sqlite3_errmsg(get())); }

Statement::Statement(Database& database, const std::string& sql) : database_(database) {
  sqlite3_stmt* handle = nullptr;
  const int code = sqlite3_prepare_v2(database.get(), sql.c_str(), -1, &handle, nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) database.Fail(code);
}

Statement& Statement::Bind(int64_t number) {
  sqlite3_bind_int64(handle_.get(), ++bound_, number);
  return *this;
}

Statement& Statement::Bind(std::string_view text) {
  const char* data = text.empty() ? "" : text.data();
  sqlite3_bind_text64(handle_.get(), ++bound_, data, text.size(), SQLITE_STATIC, SQLITE_UTF8);
  return *this;
}

Statement& Statement::BindBlob(std::string_view bytes) {
  const char* data = bytes.empty() ? "" : bytes.data();
  sqlite3_bind_blob64(handle_.get(), ++bound_, data, bytes.size(), SQLITE_STATIC);
  return *this;
}

bool Statement::Step() {
  const int code = sqlite3_step(handle_.get());
  if (code == SQLITE_ROW) return true;
  sqlite3_reset(handle_.get());
  bound_ = 0;
  if (code != SQLITE_DONE) database_.Fail(code);
  return false;
}

int64_t Statement::Integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

std::string Statement::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
  return data == nullptr ? "" : std::string(data, sqlite3_column_bytes(handle_.get(), column));
}

Transaction::Transaction(Database& database) : database_(database) {
  database.Execute("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
  if (sqlite3_get_autocommit(database_.get()) == 0) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace agentjail
