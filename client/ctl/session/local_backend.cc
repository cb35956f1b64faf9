#include "client/ctl/session/local_backend.h"

#include <unistd.h>

#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/session_log.h"
#include "base/session_names.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/output.h"
#include "client/ctl/session/review.h"
#include "client/ctl/times.h"

namespace agentjail::ctl {
namespace {

constexpr double kSecondsInMonth = 30 * 24 * 3600;
constexpr double kBytesInGib = 1 << 30;

v1::SessionQuery QueryFor(const std::string& name) {
  v1::SessionQuery query;
  query.set_name(name);
  return query;
}

std::string CommandOf(const v1::Session& session) {
  return ShellJoin(std::vector<std::string>(session.argv().begin(), session.argv().end()));
}

Json SessionJson(const v1::Session& session) {
  Json json = {{"name", session.name()},
               {"where", "local"},
               {"state", session.state()},
               {"id", session.id()},
               {"project", session.project()},
               {"copy", session.copy()},
               {"agent", session.agent()},
               {"command", CommandOf(session)},
               {"pid", session.pid() == 0 ? Json() : Json(session.pid())},
               {"created", UtcTime(session.created())},
               {"last_active", UtcTime(session.last_active())},
               {"apply_interrupted", session.apply_interrupted()}};
  if (!session.problem().empty()) json["problem"] = session.problem();
  return json;
}

[[noreturn]] void BecomeLauncher(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), JoinPath(ProgramDirectory(), "agentjail"));
  execv(arguments[0].c_str(), ToPointers(arguments).data());
  ThrowErrno("run", arguments[0]);
}

class LocalBackend : public SessionBackend {
 public:
  explicit LocalBackend(const Options& options) : options_(options) {}

  bool MayHave(const std::string& name) override {
    return access(SessionDirectory(StateDirectory(HomeDirectory()), name).c_str(), F_OK) == 0;
  }

  int Launch(const SessionLaunch&) override {
    throw UserError("start a local session with: agentjail run --session NAME -- COMMAND");
  }

  int List() override {
    const auto list = CallSessions<v1::SessionList>("List", QueryFor(""));
    std::vector<TableRow> table = {{"NAME", "STATE", "LAST ACTIVE", "PROJECT", "COMMAND"}};
    for (const v1::Session& session : list.sessions()) {
      if (options_.json) PrintJson(SessionJson(session));
      table.push_back({session.name(), session.state(),
                       session.last_active() == 0 ? "-" : LocalTime(session.last_active()),
                       ShortPath(session.project()), CommandOf(session).substr(0, 60)});
    }
    if (options_.json) return 0;
    if (list.sessions().empty()) {
      PrintLine(
          "no local sessions; start one with: agentjail claude --session NAME. --cloud lists "
          "remote ones");
      return 0;
    }
    PrintTable(table);
    for (const v1::Session& session : list.sessions()) {
      if (!session.problem().empty()) Warn(session.problem());
      if (!session.apply_interrupted()) continue;
      Warn("an apply was interrupted; to finish it: agentjailctl session apply " + session.name());
    }
    return 0;
  }

  int Stop(const std::string& name) override {
    return Report(CallSessions<v1::Session>("Stop", QueryFor(name)));
  }

  int Resume(const std::string& name, const std::vector<std::string>& arguments,
             bool detach) override {
    const v1::Session session = Find(name);
    if (!session.problem().empty()) throw UserError(session.problem());
    if (chdir(session.directory().c_str()) == -1 && chdir(session.project().c_str()) == -1) {
      throw UserError(session.project() + " is gone; make that directory again, or take the " +
                      "session's files from " + session.copy());
    }
    setenv("PWD", CurrentDirectory().c_str(), 1);
    for (const std::string& entry : session.variables()) {
      const size_t equals = entry.find('=');
      setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
    }
    std::vector<std::string> launch = {"run", "--session", name};
    launch.insert(launch.end(), session.flags().begin(), session.flags().end());
    if (detach) launch.emplace_back("--detach");
    launch.emplace_back("--");
    const std::vector<std::string> command = CommandToResume(
        name, session.agent(), {session.argv().begin(), session.argv().end()}, arguments, detach);
    launch.insert(launch.end(), command.begin(), command.end());
    BecomeLauncher(std::move(launch));
  }

  int Delete(const std::string& name, bool yes) override {
    const v1::Session session = Find(name);
    const bool is_active = session.state() == "active";
    if (yes && is_active) CallSessions<v1::Session>("Stop", QueryFor(name));
    const Unapplied unapplied = Unapplied::Find(options_, name, {});
    unapplied.Print();
    if (!yes && !Confirm("Delete the " + session.state() + " session " + name + unapplied.clause +
                         "? This cannot be undone.")) {
      Warn("nothing was deleted; answer yes, or pass --yes");
      return 1;
    }
    if (!yes && Find(name).last_active() != session.last_active()) {
      CallSessions<v1::Session>("Stop", QueryFor(name));
      if (Unapplied::Find(options_, name, {}).lines != unapplied.lines) {
        Warn("it has done more since the question, so that is asked again");
        return Delete(name, yes);
      }
    }
    return Report(CallSessions<v1::Session>("Delete", QueryFor(name)), &unapplied);
  }

  int ShowLogs(const std::string& name, bool follow) override {
    const std::string path = SessionLog(StateDirectory(HomeDirectory()), name);
    if (access(path.c_str(), F_OK) == -1) {
      Warn(name + " has only run in a terminal, whose output is not kept; for what it did, see: " +
           "agentjailctl audit --session " + name);
      return 0;
    }
    LogPrinter printer(options_.json);
    SessionLogReader log(path);
    for (bool goes_on = true; goes_on;) {
      const bool active = Find(name).state() == "active";
      if (!active) log.AwaitWriter();
      while (const std::optional<std::string> block = log.Read()) printer.Add(*block);
      goes_on = follow && active;
      if (goes_on) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    printer.Finish();
    return 0;
  }

  int ShowUsage(const std::string& name) override {
    v1::SessionQuery query = QueryFor(name);
    query.set_measure(true);
    const auto list = CallSessions<v1::SessionList>("List", query);
    std::vector<TableRow> table = {
        {"NAME", "STATE", "COMPUTE SECONDS", "STORED MIB", "GIB-MONTHS"}};
    for (const v1::Session& session : list.sessions()) {
      const double seconds = static_cast<double>(session.running_time()) / 1e6;
      const auto bytes = static_cast<double>(session.stored_bytes());
      const double age = static_cast<double>(std::time(nullptr) + 1) -
                         static_cast<double>(session.created()) / 1e6;
      const double months = bytes / kBytesInGib * age / kSecondsInMonth;
      table.push_back({session.name(), session.state(), Decimal(seconds, 1),
                       Decimal(bytes / (1 << 20), 1), Decimal(months, 6)});
      if (!options_.json) continue;
      PrintJson({{"name", session.name()},
                 {"where", "local"},
                 {"state", session.state()},
                 {"compute_seconds", seconds},
                 {"memory_gib_seconds", 0},  // None is set aside for it.
                 {"storage_gib_months", months},
                 {"stored_bytes", session.stored_bytes()}});
    }
    if (!options_.json) PrintTable(table);
    return 0;
  }

  int WithFiles(const std::string&, const Purpose&,
                const std::function<int(const v1::FetchedSession&)>& review) override {
    return review({});
  }

 private:
  static v1::Session Find(const std::string& name) {
    const auto list = CallSessions<v1::SessionList>("List", QueryFor(name));
    if (!list.sessions().empty()) return list.sessions(0);
    throw UserError("there is no session " + name + "; see: agentjailctl session list");
  }

  int Report(const v1::Session& session, const Unapplied* unapplied = nullptr) const {
    Json json = SessionJson(session);
    if (unapplied != nullptr) json["not_applied"] = unapplied->lines;
    options_.json ? PrintJson(json) : PrintLine(session.name() + " is " + session.state());
    return 0;
  }

  const Options& options_;
};

}  // namespace

std::unique_ptr<SessionBackend> MakeLocalBackend(const Options& options) {
  return std::make_unique<LocalBackend>(options);
}

}  // namespace agentjail::ctl
