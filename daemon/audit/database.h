#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace agentjail {

class DatabaseError : public std::runtime_error {
 public:
  DatabaseError(int code, const std::string& path, const std::string& message);
  bool corrupt() const { return code_ == SQLITE_CORRUPT || code_ == SQLITE_NOTADB; }
  // A lock or a full disk.
  bool passing() const {
    return code_ == SQLITE_BUSY || code_ == SQLITE_FULL || code_ == SQLITE_IOERR;
  }
  int code() const { return code_; }

 private:
  int code_;
};

// One connection to an existing file, for one thread at a time. Throws DatabaseError.
class Database {
 public:
  explicit Database(std::string path);

  void Execute(const char* sql);
  int64_t Integer(const std::string& sql);
  bool FileHasMoved() const;
  sqlite3* get() const { return handle_.get(); }
  [[noreturn]] void Fail(int code) const;

 private:
  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close_v2};
};

class Statement {
 public:
  Statement(Database& database, const std::string& sql);

  // Each binds the next parameter. Text is not copied, so it must outlive the steps.
  Statement& Bind(int64_t number);
  Statement& Bind(std::string_view text);
  Statement& BindBlob(std::string_view bytes);

  // Returns whether there is a row. After the last, or a failure, the statement can be used again.
  bool Step();
  int64_t Integer(int column) const;
  std::string Bytes(int column) const;

 private:
  Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
  int bound_ = 0;
};

// A write transaction, rolled back unless it is committed.
class Transaction {
 public:
  explicit Transaction(Database& database);
  Transaction(const Transaction&) = delete;
  ~Transaction();
  void Commit() { database_.Execute("COMMIT"); }

 private:
  Database& database_;
};

}  // namespace agentjail
