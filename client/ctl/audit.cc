#include <map>
#include <thread>

#include "base/error.h"
#include "base/session_names.h"
#include "base/text.h"
#include "client/ctl/cloud/backend.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/ctl/session/local_backend.h"
#include "client/ctl/times.h"

namespace agentjail::ctl {
namespace {

Json DetailsOf(const v1::AuditRow& row) {
  Json details = Json::parse(row.details(), nullptr, /*allow_exceptions=*/false);
  return details.is_object() ? details : Json::object();
}

Json RowJson(const v1::AuditRow& row, bool bodies) {
  Json json = {{"id", row.id()},
               {"time", UtcTime(row.time())},
               {"session", row.session()},
               {"kind", row.kind()},
               {"verdict", row.verdict()},
               {"rule", row.rule()},
               {"subject", row.subject()},
               {"reason", row.reason()},
               {"details", DetailsOf(row)},
               {"has_bodies", row.has_bodies()}};
  if (bodies && row.has_bodies()) {
    json["request_body"] = row.request_body();
    json["response_body"] = row.response_body();
  }
  return json;
}

// A spreadsheet takes a cell that starts with one of these for a formula.
std::string CsvField(std::string_view text) {
  const std::string shown = Printable(text);
  const bool formula = Trim(shown).find_first_of("=+-@") == 0;
  std::string field = formula ? "\"'" : "\"";
  for (const char c : shown) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

void PrintCsvRow(const v1::AuditRow& row) {
  std::string line = std::to_string(row.id()) + "," + UtcTime(row.time());
  for (const std::string& text : {row.session(), row.kind(), row.verdict(), row.rule(),
                                  row.subject(), row.reason(), row.details()}) {
    line += "," + CsvField(text);
  }
  PrintRaw(line + "\r\n");
}

// Every detail if `verbose`; otherwise those that say what came of it.
std::string DetailsText(const v1::AuditRow& row, bool verbose) {
  std::string text;
  const Json details = DetailsOf(row);
  for (const auto& [name, value] : details.items()) {
    const bool outcome = name == "model" || name == "status" || name == "monitor" ||
                         name == "bodies" || name.ends_with("_tokens");
    if (!verbose && !outcome) continue;
    text += "  " + name + "=" + (value.is_string() ? value.get<std::string>() : value.dump());
  }
  return text;
}

void PrintBody(const char* title, std::string_view body) {
  if (body.empty()) return;
  PrintLine(std::string("    ") + title + ":");
  for (std::string_view line : Split(body.substr(0, body.find_last_not_of("\r\n") + 1), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    PrintLine("    | " + std::string(line));
  }
}

void PrintRowForPeople(const v1::AuditRow& row, bool verbose) {
  // A failed connection and a new trigger were not refused, but a person should read why they show.
  const bool notable =
      row.verdict() != "allow" || row.kind() == "file" || row.rule() == "network/unreachable";
  const std::string details = DetailsText(row, verbose);
  const bool with_rule =
      !row.rule().empty() && (verbose || row.verdict() != "allow" || row.kind() == "policy" ||
                              row.kind() == "file" || details.find(" monitor=") != details.npos);
  PrintRaw(Cell(std::to_string(row.id()), 5) + " " + LocalTime(row.time()) + "  " +
           Cell(row.session().empty() ? "-" : row.session(), 12) + "  " + Cell(row.kind(), 8) +
           "  " + Cell(row.verdict(), 5) + "  ");
  PrintLine(row.subject() + (with_rule ? "  [" + row.rule() + "]" : "") + details);
  if (!row.reason().empty() && (verbose || notable)) PrintLine("      " + row.reason());
  PrintBody("request", row.request_body());
  PrintBody("response", row.response_body());
}

// What each sandbox did, in counts.
class AuditSummary {
 public:
  void Add(const v1::AuditRow& row) {
    const auto [place, fresh] = places_.try_emplace(row.session(), sessions_.size());
    if (fresh) {
      sessions_.push_back({{"session", row.session()}, {"first", UtcTime(row.time())}});
      for (const char* name : kCounts) sessions_.back()[name] = 0;
      sessions_.back()["command"] = "";
      first_times_.push_back(row.time());
    }
    Json& session = sessions_[place->second];
    const auto count = [&](const std::string& name, int64_t more) {
      if (session.contains(name)) session[name] = session[name].get<int64_t>() + more;
    };
    if (row.kind() == "launch") session["command"] = row.subject();
    // It repeats, for the model, a refusal that the relay recorded.
    if (row.kind() == "hook" && row.verdict() == "deny" && DetailsOf(row).contains("explained"))
      return;
    if (row.kind() == "hook" || row.kind() == "net" || row.kind() == "provider")
      count(row.kind(), 1);
    if (row.verdict() == "ask" || row.verdict() == "deny") count(row.verdict(), 1);
    const Json details = row.kind() == "provider" ? DetailsOf(row) : Json::object();
    for (const char* name : {"input_tokens", "output_tokens"}) {
      if (details.contains(name) && details[name].is_number()) count(name, details[name]);
    }
  }

  void Print(bool json) const {
    std::vector<TableRow> table = {{"SESSION", "FIRST", "TOOL CALLS", "NETWORK", "MODEL CALLS",
                                    "ASKED", "DENIED", "TOKENS IN", "TOKENS OUT", "COMMAND"}};
    for (size_t i = 0; i < sessions_.size(); ++i) {
      const Json& session = sessions_[i];
      if (json) PrintJson(session);
      const std::string id = session["session"];
      table.push_back({id.empty() ? "-" : id, LocalTime(first_times_[i])});
      for (const char* name : kCounts) table.back().push_back(session[name].dump());
      table.back().push_back(session["command"].get<std::string>().substr(0, 80));
    }
    if (!json) PrintTable(table);
  }

 private:
  static constexpr std::array kCounts = {"hook", "net",          "provider",     "ask",
                                         "deny", "input_tokens", "output_tokens"};
  std::map<std::string, size_t> places_;
  std::vector<Json> sessions_;
  std::vector<int64_t> first_times_;
};

v1::AuditQuery MakeQuery(const AuditOptions& audit) {
  v1::AuditQuery query;
  if (!audit.since.empty()) query.set_since(ParseMoment(audit.since));
  if (!audit.until.empty()) query.set_until(ParseMoment(audit.until));
  for (const std::string& kind : audit.kinds) query.add_kinds(kind);
  for (const std::string& verdict : audit.verdicts) query.add_verdicts(verdict);
  query.set_session(audit.session);
  query.set_tool(audit.tool);
  query.set_rule(audit.rule);
  query.set_text(audit.text);
  query.set_latest(audit.latest);
  query.set_wait(audit.follow);
  return query;
}

v1::AuditRow FetchRow(const AuditSource& source, int64_t id) {
  v1::AuditQuery query;
  query.set_id(id);
  const v1::AuditPage page = source(query);
  if (page.rows().empty()) throw UserError("the audit log has no row " + std::to_string(id));
  return page.rows(0);
}

// A follower outlasts a restart of the daemon, but does not start one that was stopped.
v1::AuditPage NextPage(ControlClient& client, const v1::AuditQuery& query) {
  while (true) {
    try {
      return client.ReadAudit(query);
    } catch (const DaemonUnreachable&) {
      if (!query.wait()) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (auto again = ControlClient::IfRunning()) client = std::move(*again);
  }
}

bool IsUnrecorded(ControlClient& client, const std::string& session) {
  return !session.empty() &&
         client.ReadAudit(MakeQuery({.session = session, .latest = 1})).rows().empty();
}

// A name that this machine knows nothing of may be a remote session's.
bool IsOnlyRemote(const Options& options, const std::string& name) {
  return SessionNameProblem(name).empty() && !MakeLocalBackend(options)->MayHave(name) &&
         MakeCloudBackend(options)->MayHave(name);
}

void WarnOfUnrecorded(const std::string& session) {
  Warn("no row is of a sandbox or session named " + session +
       "; see: agentjailctl audit --summary");
}

void PrintAudit(const Options& options, const AuditOptions& audit, v1::AuditQuery query,
                const AuditSource& source) {
  AuditSummary summary;
  if (audit.csv) PrintRaw("id,time,session,kind,verdict,rule,subject,reason,details\r\n");
  for (bool more = true; more;) {
    v1::AuditPage page = source(query);
    for (v1::AuditRow& row : *page.mutable_rows()) {
      const v1::AuditRow shown =
          audit.bodies && row.has_bodies() ? FetchRow(source, row.id()) : std::move(row);
      if (audit.summary) {
        summary.Add(shown);
      } else if (audit.csv) {
        PrintCsvRow(shown);
      } else if (options.json) {
        PrintJson(RowJson(shown, audit.bodies));
      } else {
        PrintRowForPeople(shown, audit.verbose);
      }
    }
    FlushOutput();
    query.set_after_id(page.last_id());
    query.clear_latest();
    more = page.more() || audit.follow;
  }
  if (audit.summary) summary.Print(options.json);
}

}  // namespace

void WarnOfUnknownSession(ControlClient& client, const std::string& session) {
  if (IsUnrecorded(client, session)) WarnOfUnrecorded(session);
}

int ShowAudit(const Options& options, const AuditOptions& audit) {
  v1::AuditQuery query = MakeQuery(audit);
  ControlClient client;
  const auto print = [&](const AuditSource& source) { PrintAudit(options, audit, query, source); };
  const std::string& name = audit.session;
  if (audit.cloud && !SessionNameProblem(name).empty()) throw UserError(SessionNameProblem(name));
  const bool unrecorded = !audit.cloud && IsUnrecorded(client, name);
  if (audit.cloud || (unrecorded && IsOnlyRemote(options, name))) {
    query.clear_session();  // All in that log is the session's.
    WithRemoteAudit(options, name, print);
  } else {
    if (unrecorded && !audit.follow) WarnOfUnrecorded(name);
    print([&](const v1::AuditQuery& next) { return NextPage(client, next); });
  }
  return 0;
}

int ShowAuditRow(const Options& options, int64_t id) {
  ControlClient client;
  const v1::AuditRow row =
      FetchRow([&](const v1::AuditQuery& query) { return client.ReadAudit(query); }, id);
  if (options.json) {
    PrintJson(RowJson(row, /*bodies=*/true));
  } else {
    PrintRowForPeople(row, /*verbose=*/true);
  }
  return 0;
}

int VerifyAudit(const Options& options) {
  ControlClient client;
  const v1::AuditVerification result = client.VerifyAudit();
  const bool whole = result.problem().empty();
  if (options.json) {
    PrintJson({{"ok", whole},
               {"rows", result.rows()},
               {"pruned", result.pruned()},
               {"head", result.head()},
               {"bad_row", whole ? Json() : Json(result.bad_row())},
               {"problem", result.problem()}});
  } else if (whole) {
    PrintLine("ok: " + Plural(result.rows(), "row", "rows") + " in an unbroken chain, after " +
              std::to_string(result.pruned()) + " pruned by retention");
    if (!result.head().empty()) PrintLine("newest hash: " + result.head());
  } else {
    PrintLine("the audit log was tampered with or damaged: " + result.problem());
  }
  return whole ? 0 : 1;
}

}  // namespace agentjail::ctl
