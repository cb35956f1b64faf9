#include "daemon/web/api.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "daemon/approvals/approvals.h"
#include "daemon/audit/audit_log.h"
#include "daemon/audit/database.h"
#include "daemon/config/policy_store.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/web/activity.h"
#include "daemon/web/http_server.h"
#include "daemon/web/row_search.h"
#include "daemon/web/session_views.h"
#include "proto/approval.pb.h"
#include "proto/control.pb.h"

namespace agentjail::web {
namespace {

using Json = nlohmann::json;

constexpr size_t kEndedSandboxesListed = 100;
constexpr size_t kLargestBodyShown = 1 << 20;
constexpr size_t kLongestCommandListed = 500;
constexpr int64_t kMicroseconds = 1000000;
constexpr char kOutside[] = "outside";

Answer JsonAnswer(const Json& value) {
  return MakeAnswer(200, "application/json",
                    value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

Json TextList(const auto& texts) { return std::vector<std::string>(texts.begin(), texts.end()); }

// One snapshot of the log, until the connection closes.
Database OpenLog(const Daemon& daemon) {
  Database database(JoinPath(daemon.state_directory, kAuditFile));
  database.Execute("PRAGMA query_only = 1; BEGIN");
  return database;
}

std::optional<std::string> ChosenSandbox(const Parameters& parameters) {
  const std::string id = parameters.Text("sandbox");
  if (id.empty()) return std::nullopt;
  return id == kOutside ? "" : id;
}

Json RowJson(const StoredRow& row) {
  return {{"id", row.id},
          {"time", row.time},
          {"sandbox", row.session.empty() ? kOutside : row.session},
          {"kind", row.kind},
          {"verdict", row.verdict},
          {"rule", row.rule},
          {"subject", row.subject},
          {"reason", row.reason},
          {"details", Json::parse(row.details)},
          {"hasBodies", !row.body_hash.empty()}};
}

Json ApprovalJson(const v1::Approval& approval) {
  return {{"id", approval.id()},
          {"kind", approval.kind()},
          {"sandbox", approval.session()},
          {"agent", approval.agent()},
          {"project", approval.project()},
          {"subject", approval.subject()},
          {"directory", approval.directory()},
          {"program", approval.program()},
          {"reason", approval.reason()},
          {"files", TextList(approval.files())},
          {"warnings", TextList(approval.warnings())},
          {"expires", approval.expires()}};
}

std::set<std::string> LiveIds(const Daemon& daemon) {
  std::set<std::string> ids;
  for (const LiveSandbox& live : daemon.sandboxes.List()) ids.insert(live.spec->id);
  return ids;
}

// Asked for every second, so it stays cheap.
Json StateJson(Daemon& daemon) {
  std::vector<std::string> problems = daemon.policies.Errors();
  for (std::string& problem : daemon.audit.Problems()) problems.push_back(std::move(problem));
  int64_t newest = 0;
  try {
    Database log = OpenLog(daemon);
    newest = SpanOfRows(log).newest;
  } catch (const DatabaseError& error) {
    problems.emplace_back(error.what());
  }
  const v1::ApprovalList waiting = daemon.approvals.Waiting();
  Json approvals = Json::array();
  for (const v1::Approval& each : waiting.approvals()) approvals.push_back(ApprovalJson(each));
  return {{"home", daemon.home},
          {"newest", newest},
          {"live", LiveIds(daemon)},
          {"approvals", std::move(approvals)},
          {"problems", problems}};
}

Json SandboxJson(Database& log, const SandboxActivity& activity, bool live) {
  const auto row = [&](int64_t id) {
    std::optional<StoredRow> found = FindRow(log, id);
    if (!found) return Json();
    found->subject.resize(std::min(found->subject.size(), kLongestCommandListed));
    return RowJson(*found);
  };
  // What happened outside any sandbox has no launch of its own.
  const bool outside = activity.id.empty();
  return {{"id", outside ? kOutside : activity.id},
          {"live", live},
          {"first", activity.first * kMicroseconds},
          {"last", activity.last * kMicroseconds},
          {"calls", activity.calls},
          {"refusals", activity.refusals},
          {"launch", outside ? Json() : row(activity.launch_row)},
          {"exit", outside ? Json() : row(activity.exit_row)}};
}

Json ChartsJson(const Charts& charts) {
  Json hosts = Json::array();
  for (const HostSeries& host : charts.hosts) {
    hosts.push_back({{"name", host.name}, {"allow", host.allow}, {"deny", host.deny}});
  }
  return {{"start", charts.start * kMicroseconds},
          {"step", charts.step * kMicroseconds},
          {"allow", charts.allow},
          {"ask", charts.ask},
          {"deny", charts.deny},
          {"input", charts.input},
          {"output", charts.output},
          {"cached", charts.cached},
          {"modelCalls", charts.model_calls},
          {"hostCount", charts.host_count},
          {"hosts", std::move(hosts)}};
}

Json OverviewJson(Daemon& daemon, AuditIndex& index, const Parameters& parameters) {
  const std::optional<std::string> chosen = ChosenSandbox(parameters);
  const int64_t since = parameters.Number("since") / kMicroseconds;
  const std::set<std::string> live = LiveIds(daemon);
  Database log = OpenLog(daemon);
  const double progress = index.Update(log);
  Json sandboxes = Json::array();
  size_t ended = 0;
  size_t left_out = 0;
  for (const SandboxActivity& activity : ActivityBySandbox(index)) {
    const bool is_live = live.contains(activity.id);
    if (is_live || activity.id.empty() || ++ended <= kEndedSandboxesListed ||
        activity.id == chosen) {
      sandboxes.push_back(SandboxJson(log, activity, is_live));
    } else {
      ++left_out;
    }
  }
  const int64_t now = MicrosecondsNow() / kMicroseconds;
  return {{"progress", progress},
          {"sandboxes", std::move(sandboxes)},
          {"leftOut", left_out},
          {"sessions", SessionsJson(daemon)},
          {"charts", ChartsJson(ChartActivity(index, chosen, since, now))}};
}

Json RowsJson(const Daemon& daemon, const Parameters& parameters) {
  const bool forward = parameters.Has("after");
  Database log = OpenLog(daemon);
  const RowPage page = SearchRows(log, {.sandbox = ChosenSandbox(parameters),
                                        .kinds = parameters.List("kind", ','),
                                        .verdicts = parameters.List("verdict", ','),
                                        .words = parameters.List("text", ' '),
                                        .since = parameters.Number("since"),
                                        .until = parameters.Number("until"),
                                        .forward = forward,
                                        .cursor = parameters.Number(forward ? "after" : "before")});
  Json rows = Json::array();
  for (const StoredRow& row : page.rows) rows.push_back(RowJson(row));
  return {{"rows", std::move(rows)},
          {"cursor", page.cursor},
          {"more", page.more},
          {"newest", page.newest}};
}

// A long request ends with what is new in it, so both ends are kept.
std::string Abridged(const std::string& body) {
  if (body.size() <= kLargestBodyShown) return body;
  constexpr size_t kHalf = kLargestBodyShown / 2;
  return body.substr(0, kHalf) + "\n[" + std::to_string(body.size() - kLargestBodyShown) +
         " bytes are left out; `agentjailctl audit show` has them]\n" +
         body.substr(body.size() - kHalf);
}

Json BodiesJson(Daemon& daemon, const Parameters& parameters) {
  v1::AuditQuery query;
  query.set_id(parameters.Number("id"));
  const v1::AuditPage page = query.id() == 0 ? v1::AuditPage() : daemon.audit.Read(query);
  if (page.rows().empty()) throw UserError("there is no such row; it may have been pruned");
  if (!page.rows(0).has_bodies()) {
    const char* gone = "[not kept: retention prunes bodies before it prunes rows]";
    return {{"request", gone}, {"response", gone}};
  }
  return {{"request", Abridged(page.rows(0).request_body())},
          {"response", Abridged(page.rows(0).response_body())}};
}

Json AnswerJson(Daemon& daemon, const Parameters& parameters) {
  static const std::map<std::string, v1::ApprovalAnswer::Answer> answers = {
      {"reject", v1::ApprovalAnswer::REJECT},
      {"once", v1::ApprovalAnswer::ONCE},
      {"session", v1::ApprovalAnswer::SESSION},
      {"always", v1::ApprovalAnswer::ALWAYS}};
  const auto chosen = answers.find(parameters.Text("answer"));
  if (chosen == answers.end()) throw UserError("the answer is reject, once, session or always");
  v1::ApprovalAnswer answer;
  answer.set_id(parameters.Text("id"));
  answer.set_answer(chosen->second);
  return ApprovalJson(daemon.approvals.Answer(answer));
}

}  // namespace

Answer Api::Call(const std::string& route, const Parameters& parameters) {
  if (route == "GET /api/state") return JsonAnswer(StateJson(daemon_));
  if (route == "GET /api/rows") return JsonAnswer(RowsJson(daemon_, parameters));
  if (route == "GET /api/bodies") return JsonAnswer(BodiesJson(daemon_, parameters));
  if (route == "GET /api/changes")
    return JsonAnswer(ChangesJson(daemon_, parameters.Text("session")));
  if (route == "POST /api/answer") return JsonAnswer(AnswerJson(daemon_, parameters));
  if (route == "GET /api/overview") {
    const std::lock_guard lock(index_mutex_);
    return JsonAnswer(OverviewJson(daemon_, index_, parameters));
  }
  return TextAnswer(404, "there is no such call");
}

}  // namespace agentjail::web
