#include "daemon/web/audit_index.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "daemon/audit/database.h"
#include "daemon/web/row_search.h"

namespace agentjail::web {
namespace {

constexpr int64_t kRowsALoad = 5000;
constexpr auto kUpdateTime = std::chrono::milliseconds(200);
constexpr size_t kMostHosts = 50000;
constexpr size_t kLongestHost = 260;

// A hook's row that tells the model of a refused host repeats the relay's row, and is not counted.
constexpr char kSelectFacts[] = R"(
  SELECT id, time / 1000000, session, kind, verdict,
    iif(kind = 'net' AND rule NOT IN ('network/limit', 'network/publish') OR kind = 'provider',
        subject, ''),
    iif(kind = 'hook' AND verdict = 'deny', details ->> 'explained' IS NOT NULL, 0),
    iif(kind = 'provider', details ->> 'input_tokens', 0),
    iif(kind = 'provider', details ->> 'output_tokens', 0),
    iif(kind = 'provider', ifnull(details ->> 'cache_read_tokens', 0) +
                           ifnull(details ->> 'cache_write_tokens', 0), 0)
  FROM events WHERE id BETWEEN ? AND ?)";

uint32_t Clamped(int64_t number) {
  return std::clamp<int64_t>(number, 0, std::numeric_limits<uint32_t>::max());
}

std::string HashOfRow(Database& database, int64_t id) {
  Statement hash(database, "SELECT hash FROM events WHERE id = ?");
  return hash.Bind(id).Step() ? hash.Bytes(0) : "";
}

// Of the rows that allow, only those count that answer something the agent tried.
AuditIndex::Counted CountedAs(std::string_view kind, std::string_view verdict) {
  if (verdict == "deny") return AuditIndex::Counted::kDeny;
  if (verdict == "ask") return AuditIndex::Counted::kAsk;
  const bool judged = kind == "hook" || kind == "net" || kind == "file" || kind == "approval";
  return judged && verdict == "allow" ? AuditIndex::Counted::kAllow : AuditIndex::Counted::kNot;
}

}  // namespace

uint32_t Names::NumberOf(const std::string& name) {
  const auto [place, is_new] = numbers_.try_emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return place->second;
}

std::optional<uint32_t> Names::Find(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

// The subject is HOST, HOST:PORT, "METHOD HOST/PATH" or "open URL".
uint32_t AuditIndex::HostNumber(std::string_view subject) {
  subject.remove_prefix(subject.find(' ') + 1);
  if (subject.starts_with("https://")) subject.remove_prefix(std::string_view("https://").size());
  subject = subject.substr(0, std::min(subject.find('/'), kLongestHost));
  if (subject.ends_with(":443") || subject.ends_with(":80")) {
    subject = subject.substr(0, subject.rfind(':'));
  }
  const std::string host(subject);
  const bool fits = hosts_.size() < kMostHosts || hosts_.Find(host);
  return hosts_.NumberOf(fits ? host : "(other hosts)");
}

void AuditIndex::Add(const Statement& row) {
  const std::string kind = row.Bytes(3);
  const std::string host = row.Bytes(5);
  Row& added = rows_.emplace_back(Row{.id = row.Integer(0),
                                      .second = Clamped(row.Integer(1)),
                                      .sandbox = sandboxes_.NumberOf(row.Bytes(2)),
                                      .host = host.empty() ? 0 : HostNumber(host)});
  if (kind == "hook" && row.Integer(6) != 0) return;
  added.verdict = CountedAs(kind, row.Bytes(4));
  if (kind == "launch") added.kind = Kind::kLaunch;
  if (kind == "exit") added.kind = Kind::kExit;
  if (kind == "hook") added.kind = Kind::kToolCall;
  if (kind == "provider") {
    model_calls_.push_back({added.id, added.second, added.sandbox, Clamped(row.Integer(7)),
                            Clamped(row.Integer(8)), Clamped(row.Integer(9))});
  }
}

void AuditIndex::Load(Database& database, int64_t low, int64_t high) try {
  Statement rows(database, kSelectFacts);
  rows.Bind(low).Bind(high);
  while (rows.Step()) Add(rows);
  oldest_ = std::min(oldest_, low);
  newest_ = std::max(newest_, high);
} catch (...) {
  *this = {};  // Or the rows that were read would be added again.
  throw;
}

double AuditIndex::Update(Database& database) {
  const auto deadline = std::chrono::steady_clock::now() + kUpdateTime;
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  const RowSpan span = SpanOfRows(database);
  // Another hash means another log: the file was set aside, or all that was held is pruned.
  if (newest_hash_.empty() || HashOfRow(database, newest_) != newest_hash_) {
    *this = {};
    if (span.newest == 0) return 1;
    newest_ = span.newest;
    oldest_ = span.newest + 1;
  }
  if (oldest_ < span.oldest) {
    std::erase_if(rows_, [&](const Row& row) { return row.id < span.oldest; });
    std::erase_if(model_calls_, [&](const ModelCall& call) { return call.id < span.oldest; });
    oldest_ = span.oldest;
  }
  while (newest_ < span.newest && has_time()) {
    Load(database, newest_ + 1, std::min(newest_ + kRowsALoad, span.newest));
  }
  while (oldest_ > span.oldest && has_time()) {
    Load(database, std::max(oldest_ - kRowsALoad, span.oldest), oldest_ - 1);
  }
  newest_hash_ = HashOfRow(database, newest_);
  return static_cast<double>(newest_ - oldest_ + 1) / (span.newest - span.oldest + 1);
}

}  // namespace agentjail::web
