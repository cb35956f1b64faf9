#include "daemon/audit/audit_reader.h"

#include <nlohmann/json.hpp>
#include <variant>
#include <vector>

#include "base/text.h"
#include "daemon/audit/body_store.h"
#include "daemon/audit/stored_row.h"

namespace agentjail {
namespace {

constexpr int kPageRows = 1000;
constexpr int64_t kMaxRecentRows = 20000;
constexpr size_t kPageBytes = 1 << 20;
constexpr char kSelectRows[] =
    "SELECT id, time, session, kind, verdict, rule, subject, reason, details, body_hash, hash"
    " FROM events";
constexpr int kHashColumn = 10;

// A query's conditions. Its values reach SQLite as parameters, never as SQL.
class RowFilter {
 public:
  RowFilter(Database& database, const v1::AuditQuery& query) {
    if (query.id() != 0) Add("id = ?", query.id());
    // The plus keeps SQLite from the index of times, which would leave the rows to be sorted.
    if (query.since() != 0) Add("+time >= ?", query.since());
    if (query.until() != 0) Add("+time < ?", query.until());
    AddAnyOf("kind", query.kinds());
    if (query.verdicts_size() == 1 && query.verdicts(0) == "deny") {
      sql_ += " AND verdict = 'deny'";  // Spelt as in the partial indexes.
    } else {
      AddAnyOf("verdict", query.verdicts());
    }
    if (!query.session().empty()) AddSession(database, query.session());
    if (!query.rule().empty()) Add("rule GLOB ?", query.rule());
    if (!query.tool().empty()) Add("lower(details ->> 'tool') = lower(?)", query.tool());
    if (!query.text().empty()) {
      Add("instr(lower(subject || char(10) || reason), lower(?))", query.text());
    }
  }

  // `after` is the first parameter, and the filter's own follow.
  Statement Prepare(Database& database, const std::string& before_where, int64_t after,
                    const std::string& after_where) const {
    Statement statement(database, before_where + " WHERE id > ?" + sql_ + after_where);
    statement.Bind(after);
    for (const auto& parameter : parameters_) {
      std::visit([&](const auto& value) { statement.Bind(value); }, parameter);
    }
    return statement;
  }

 private:
  using Parameter = std::variant<int64_t, std::string>;

  void Add(const std::string& condition, Parameter parameter) {
    sql_ += " AND " + condition;
    parameters_.push_back(std::move(parameter));
  }

  // The index gives one session's rows in order, so a prefix that names only one is spelt out.
  void AddSession(Database& database, const std::string& prefix) {
    const std::string beyond = prefix + '\xFF';
    Statement range(database,
                    "SELECT (SELECT min(session) FROM events WHERE session >= ?1 AND session < ?2),"
                    " (SELECT max(session) FROM events WHERE session >= ?1 AND session < ?2)");
    range.Bind(prefix).Bind(beyond).Step();
    if (range.Bytes(0) != range.Bytes(1)) return Add("instr(session, ?) = 1", prefix);
    Add("session = ?", range.Bytes(0).empty() ? prefix : range.Bytes(0));
  }

  void AddAnyOf(const std::string& column, const auto& values) {
    if (values.empty()) return;
    sql_ +=
        " AND " + column + " IN (" + Join(std::vector<std::string>(values.size(), "?"), ",") + ")";
    for (const std::string& value : values) parameters_.emplace_back(value);
  }

  std::string sql_;
  std::vector<Parameter> parameters_;
};

// The ID before the first row from `since` on, or 0 if such rows are too many to be worth a search.
// Times do not rise strictly with IDs: rows queue, and clocks are set back.
int64_t IdBefore(Database& database, int64_t since, int64_t newest) {
  Statement recent(database,
                   "SELECT count(*), min(id) FROM (SELECT id FROM events WHERE time >= ? LIMIT ?)");
  recent.Bind(since).Bind(kMaxRecentRows).Step();
  if (recent.Integer(0) == 0) return newest;
  return recent.Integer(0) < kMaxRecentRows ? recent.Integer(1) - 1 : 0;
}

// In the way of a row whose bodies were never stored.
std::string WithBodiesPruned(const std::string& details) {
  auto object = nlohmann::json::parse(details, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return details;
  object["bodies"] = "pruned by retention";
  return object.dump();
}

v1::AuditRow ToMessage(const StoredRow& row, BodyReader& bodies, bool with_bodies) {
  v1::AuditRow message;
  message.set_id(row.id);
  message.set_time(row.time);
  message.set_session(row.session);
  message.set_kind(row.kind);
  message.set_verdict(row.verdict);
  message.set_rule(row.rule);
  message.set_subject(row.subject);
  message.set_reason(row.reason);
  const bool pruned = !row.body_hash.empty() && bodies.WerePruned(row.id);
  message.set_details(pruned ? WithBodiesPruned(row.details) : row.details);
  message.set_has_bodies(!row.body_hash.empty() && !pruned);
  if (with_bodies && message.has_bodies()) {
    BodyReader::Bodies read = bodies.Read(row.id);
    message.set_request_body(std::move(read.request));
    message.set_response_body(std::move(read.response));
  }
  return message;
}

}  // namespace

StoredRow RowAt(const Statement& rows) {
  return {rows.Integer(0), rows.Integer(1), rows.Bytes(2), rows.Bytes(3), rows.Bytes(4),
          rows.Bytes(5),   rows.Bytes(6),   rows.Bytes(7), rows.Bytes(8), rows.Bytes(9)};
}

v1::AuditPage ReadAuditPage(Database& database, const v1::AuditQuery& query) {
  database.Execute("BEGIN");  // One snapshot, until the connection closes.
  const RowFilter filter(database, query);
  const int64_t newest = database.Integer(
      "SELECT max(ifnull((SELECT max(id) FROM events), 0), ifnull((SELECT id FROM pruned), 0))");
  // A reader that is ahead of the file was following one that has since been set aside.
  int64_t after = query.after_id() > newest ? 0 : query.after_id();
  if (after == 0 && query.since() != 0) after = IdBefore(database, query.since(), newest);
  if (query.latest() > 0) {
    Statement before = filter.Prepare(database, "SELECT id FROM events", after,
                                      " ORDER BY id DESC LIMIT 1 OFFSET ?");
    if (before.Bind(int64_t{query.latest()} - 1).Step()) after = before.Integer(0) - 1;
  }
  v1::AuditPage page;
  page.set_last_id(newest);
  BodyReader bodies(database);
  Statement rows = filter.Prepare(database, kSelectRows, after, " ORDER BY id");
  for (size_t bytes = 0; !page.more() && rows.Step();) {
    const StoredRow row = RowAt(rows);
    *page.add_rows() = ToMessage(row, bodies, /*with_bodies=*/query.id() != 0);
    bytes += row.subject.size() + row.reason.size() + row.details.size();
    page.set_more(page.rows_size() == kPageRows || bytes > kPageBytes);
    if (page.more()) page.set_last_id(row.id);
  }
  return page;
}

v1::AuditVerification VerifyAuditChain(Database& database) {
  database.Execute("BEGIN");
  v1::AuditVerification result;
  const auto broken = [&](int64_t id, const std::string& problem) {
    result.set_bad_row(id);
    result.set_problem("row " + std::to_string(id) + " " + problem);
    return result;
  };
  Statement anchor(database, "SELECT id, hash FROM pruned");
  const bool anchored = anchor.Step();
  int64_t id = anchored ? anchor.Integer(0) : 0;
  std::string hash = anchored ? anchor.Bytes(1) : "";
  result.set_pruned(id);

  BodyReader bodies(database);
  Statement rows(database, std::string(kSelectRows) + " ORDER BY id");
  while (rows.Step()) {
    const StoredRow row = RowAt(rows);
    if (row.id <= id) return broken(row.id, "was added or moved");
    if (row.id != ++id) return broken(id, "was removed or moved");
    hash = ChainHash(hash, row);
    if (hash != rows.Bytes(kHashColumn)) return broken(id, "was edited or moved");
    if (!row.body_hash.empty() && !bodies.WerePruned(id) && bodies.Hash(id) != row.body_hash) {
      return broken(id, "had its bodies edited or removed");
    }
    result.set_rows(result.rows() + 1);
  }
  if (database.Integer("SELECT seq FROM sqlite_sequence") > id)
    return broken(id + 1, "was removed");
  result.set_head(ToHex(hash));
  return result;
}

}  // namespace agentjail
