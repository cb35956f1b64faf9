#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/audit/stored_row.h"

namespace agentjail {
class Database;
}

namespace agentjail::web {

// An empty field matches every row.
struct RowSearch {
  std::optional<std::string> sandbox;  // "" is what happened outside any.
  std::vector<std::string> kinds;
  std::vector<std::string> verdicts;
  std::vector<std::string> words;  // Each is in the subject, rule, reason, tool or model's reply.
  int64_t since = 0;
  int64_t until = 0;

  bool forward = false;  // Towards the newer rows.
  int64_t cursor = 0;    // Starts beyond this row. Backward, 0 starts at the newest.
};

struct RowPage {
  std::vector<StoredRow> rows;  // In the order of the search, without bodies.
  int64_t cursor = 0;           // Where the next page starts.
  bool more = false;
  int64_t newest = 0;
};

// Takes about a tenth of a second at most, however large the log. A page may therefore be short or
// empty and still have `more`.
RowPage SearchRows(Database& database, const RowSearch& search);

std::optional<StoredRow> FindRow(Database& database, int64_t id);

// The IDs that the log holds; both are 0 if it is empty.
struct RowSpan {
  int64_t oldest = 0;
  int64_t newest = 0;
};
RowSpan SpanOfRows(Database& database);

}  // namespace agentjail::web
