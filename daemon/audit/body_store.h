#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/audit/database.h"
#include "daemon/audit/stored_row.h"

// The tables of bodies. A row of `bodies` lists the pieces of a request and of a response. One from
// before version 3 holds both whole, compressed by zlib, and stays so: the hash chain covers those
// very bytes.
namespace agentjail {

// Call within a transaction.
class BodyWriter {
 public:
  explicit BodyWriter(Database& database);

  // Rows must come in the order of their IDs.
  void Add(const StoredRow& row);

  // The ID of the oldest row that has bodies; 0 if none has.
  int64_t Oldest();

  // Removes them, with the pieces that no later row uses. Returns a measure of the work, in bytes.
  int64_t RemoveOldest();

  // Removes a batch of the pieces that remain when somebody else has deleted all the bodies.
  // Returns how many.
  int64_t RemoveOrphans();

 private:
  std::string AddPieces(int64_t row, const std::vector<BodyPiece>& pieces);

  Database& database_;
  Statement insert_bodies_;
  Statement use_piece_;
  Statement insert_piece_bytes_;
};

class BodyReader {
 public:
  struct Bodies {
    std::string request;
    std::string response;
  };

  explicit BodyReader(Database& database);

  // Whether retention has taken the bodies of this row, if it had any.
  bool WerePruned(int64_t row) const { return row <= last_pruned_; }

  // Throws UserError if they are damaged.
  Bodies Read(int64_t row);

  // What the row's `body_hash` must be, going by what is stored now.
  std::string Hash(int64_t row);

 private:
  std::optional<std::string> ReadPiece(int64_t piece);
  std::string Assemble(std::string_view list);
  std::string DigestsOf(std::string_view list);

  Database& database_;
  const int64_t last_pruned_;
  Statement select_piece_;
  std::unordered_map<int64_t, std::string> digests_;  // Of the pieces that were read lately.
};

}  // namespace agentjail
