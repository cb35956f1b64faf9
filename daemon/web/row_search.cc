#include "daemon/web/row_search.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "daemon/audit/audit_reader.h"
#include "daemon/audit/database.h"
#include "daemon/http/message.h"

namespace agentjail::web {
namespace {

constexpr size_t kRowsAPage = 200;
constexpr size_t kBytesAPage = 1 << 20;
constexpr size_t kMostWords = 16;
constexpr int64_t kRowsAStep = 5000;
constexpr auto kSearchTime = std::chrono::milliseconds(100);
constexpr char kSelectRow[] =
    "SELECT id, time, session, kind, verdict, rule, subject, reason, details, body_hash"
    " FROM events WHERE ";

// A search as SQL. Its text reaches SQLite only as the parameters from the third on.
class Conditions {
 public:
  explicit Conditions(const RowSearch& search) {
    if (search.words.size() > kMostWords) {
      throw UserError("search for at most " + std::to_string(kMostWords) + " words");
    }
    if (search.sandbox) sql += " AND session = " + Add(*search.sandbox);
    // The plus keeps SQLite from taking an index that does not give rows in the order of IDs.
    if (search.since != 0) sql += " AND +time >= " + std::to_string(search.since);
    if (search.until != 0) sql += " AND +time < " + std::to_string(search.until);
    AnyOf("+kind", search.kinds);
    AnyOf("+verdict", search.verdicts);
    for (const std::string& word : search.words) Containing(word);
  }

  std::string sql = "id BETWEEN ?1 AND ?2";
  std::vector<std::string> texts;

 private:
  std::string Add(std::string text) {
    texts.push_back(std::move(text));
    return "?" + std::to_string(texts.size() + 2);
  }

  void AnyOf(const std::string& column, std::vector<std::string> values) {
    if (values.empty()) return;
    for (std::string& value : values) value = Add(value);
    sql += " AND " + column + " IN (" + Join(values, ",") + ")";
  }

  void Containing(std::string word) {
    for (const char* special : {"\\", "%", "_"}) {
      ReplaceEach(word, special, std::string("\\") + special);
    }
    std::string condition =
        " AND (subject HOLDS OR rule HOLDS OR reason HOLDS"
        " OR (kind = 'hook' AND details HOLDS AND details ->> 'tool' HOLDS)"
        " OR (kind = 'provider' AND details ->> 'reply' HOLDS))";
    ReplaceEach(condition, "HOLDS", "LIKE " + Add("%" + word + "%") + " ESCAPE '\\'");
    sql += condition;
  }
};

}  // namespace

RowSpan SpanOfRows(Database& database) {
  return {database.Integer("SELECT min(id) FROM events"),
          database.Integer("SELECT max(id) FROM events")};
}

std::optional<StoredRow> FindRow(Database& database, int64_t id) {
  Statement rows(database, std::string(kSelectRow) + "id = ?");
  if (!rows.Bind(id).Step()) return std::nullopt;
  return RowAt(rows);
}

RowPage SearchRows(Database& database, const RowSearch& search) {
  const auto deadline = std::chrono::steady_clock::now() + kSearchTime;
  const RowSpan span = SpanOfRows(database);
  const Conditions conditions(search);
  Statement rows(database, kSelectRow + conditions.sql +
                               (search.forward ? " ORDER BY id" : " ORDER BY id DESC"));
  RowPage page{.cursor = search.cursor, .newest = span.newest};
  if (search.forward) {
    page.cursor = std::max(page.cursor, span.oldest - 1);
  } else if (page.cursor == 0 || page.cursor > span.newest) {
    page.cursor = span.newest + 1;
  }
  const auto has_more = [&] {
    return search.forward ? page.cursor < span.newest
                          : page.cursor > std::max<int64_t>(span.oldest, 1);
  };
  size_t bytes = 0;
  const auto is_full = [&] { return page.rows.size() == kRowsAPage || bytes > kBytesAPage; };
  while (has_more() && !is_full()) {
    const int64_t low =
        search.forward ? page.cursor + 1 : std::max(page.cursor - kRowsAStep, span.oldest);
    const int64_t high =
        search.forward ? std::min(page.cursor + kRowsAStep, span.newest) : page.cursor - 1;
    rows.Bind(low).Bind(high);
    for (const std::string& text : conditions.texts) rows.Bind(text);
    while (!is_full() && rows.Step()) {
      const StoredRow& row = page.rows.emplace_back(RowAt(rows));
      bytes += row.subject.size() + row.reason.size() + row.details.size();
    }
    page.cursor = is_full() ? page.rows.back().id : search.forward ? high : low;
    if (std::chrono::steady_clock::now() > deadline) break;
  }
  page.more = has_more();
  return page;
}

}  // namespace agentjail::web
