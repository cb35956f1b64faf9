#include "client/ctl/cloud/backend.h"

#include <ctime>
#include <filesystem>

#include "base/files.h"
#include "base/session_log.h"
#include "base/text.h"
#include "client/ctl/cloud/launch.h"
#include "client/ctl/cloud/local_files.h"
#include "client/ctl/cloud/session_pod.h"
#include "client/ctl/session/review.h"
#include "client/ctl/times.h"

namespace agentjail::cloud {
namespace {

constexpr int kGuessPatienceSeconds = 5;

int64_t Microseconds(double seconds) { return static_cast<int64_t>(seconds * 1e6); }

Json SessionJson(const RemoteSession& session, const char* state) {
  const Record& record = session.record;
  return {{"name", record.name},
          {"where", "cloud"},
          {"state", state},
          {"id", record.id},
          {"project", record.project},
          {"copy", record.remote_project},
          {"agent", record.agent},
          {"command", ShellJoin(record.argv)},
          {"pod", session.IsActive() ? Json(session.object()) : Json()},
          {"image", record.image},
          {"created", ctl::UtcTime(Microseconds(session.Created()))}};
}

std::optional<double> CostOf(const Usage& usage, const v1::CloudPlan& plan) {
  if (plan.prices().empty()) return std::nullopt;
  const auto price = [&](const char* unit) {
    return plan.prices().count(unit) > 0 ? plan.prices().at(unit) : 0;
  };
  return usage.compute_seconds * price("compute_second") +
         usage.memory_gib_seconds * price("memory_gib_second") +
         usage.storage_gib_months * price("storage_gib_month");
}

class CloudBackend : public ctl::SessionBackend {
 public:
  explicit CloudBackend(const ctl::Options& options) : options_(options) {}

  bool MayHave(const std::string& name) override {
    if (!Cluster::IsConfigured()) return false;
    try {
      v1::CloudQuery query;
      *query.mutable_context() = ctl::MakeContext(options_.scope);
      const Cluster cluster(AskForPlan(query).kubernetes_namespace());
      return !Survey::Of(cluster, name, kGuessPatienceSeconds).sessions.empty();
    } catch (const UserError& error) {
      ctl::Warn(std::string("remote sessions were not searched: ") + error.what());
      return false;
    }
  }

  int Launch(const ctl::SessionLaunch& launch) override { return cloud::Launch(options_, launch); }

  int Resume(const std::string& name, const Words& arguments, bool detach) override {
    return cloud::Resume(options_, name, arguments, detach);
  }

  int List() override {
    Situation situation(options_, "");
    std::vector<ctl::TableRow> table = {{"NAME", "STATE", "CREATED", "PROJECT", "COMMAND"}};
    for (RemoteSession& session : situation.survey.sessions) {
      // A pod has no right to delete itself.
      if (!session.IsActive()) RemovePod(situation.cluster, session, /*wait=*/false);
      if (options_.json) ctl::PrintJson(SessionJson(session, session.State()));
      table.push_back(
          {session.record.name, session.State(), ctl::LocalTime(Microseconds(session.Created())),
           ctl::ShortPath(session.record.project), ShellJoin(session.record.argv).substr(0, 60)});
    }
    if (!options_.json) {
      table.size() > 1
          ? ctl::PrintTable(table)
          : ctl::PrintLine("no remote sessions; start one with: agentjail claude --cloud");
    }
    ctl::WarnAll(situation.survey.problems);
    return 0;
  }

  int Stop(const std::string& name) override {
    Situation situation(options_, name);
    RemoteSession& session = situation.Require(name);
    RemovePod(situation.cluster, session, /*wait=*/true);
    return Report(session, "stopped");
  }

  int Delete(const std::string& name, bool yes) override {
    Situation situation(options_, name);
    std::vector<RemoteSession>& found = situation.survey.sessions;
    RemoteSession& session = found.empty() ? situation.Require(name) : found[0];
    if (LocalFiles::HasInterruptedApply(session.record)) {
      throw UserError("an apply of " + name +
                      " was interrupted; first finish it with `session apply " + name +
                      "`, or take it back with --undo");
    }
    const std::string state = session.State();
    const ctl::Unapplied unapplied = FindUnapplied(situation, session);
    unapplied.Print();
    if (!yes && !ctl::Confirm("Delete the " + state + " remote session " + name + unapplied.clause +
                              "? This cannot be undone.")) {
      ctl::Warn("nothing was deleted; answer yes, or pass --yes");
      return 1;
    }
    RemoveSession(situation.cluster, name);
    LocalFiles(session.record).Remove();
    session.pod = nullptr;
    return Report(session, "deleted", &unapplied);
  }

  int ShowLogs(const std::string& name, bool follow) override {
    Situation situation(options_, name);
    RemoteSession& session = situation.Require(name);
    ctl::LogPrinter printer(options_.json);
    bool was_active = session.IsActive();
    SessionLogPosition shown;
    const auto print = [&](const char* verb) {
      const auto kubectl =
          situation.cluster.Exec(session.object(), {verb, std::to_string(shown.get())});
      for (std::string block; !(block = kubectl->Read()).empty(); shown.Add(block)) {
        printer.Add(block);
      }
      situation.cluster.Finish(*kubectl);
    };
    // A follower ends with the pod, perhaps before the last lines; those come from a new one.
    WithPod(situation, session,
            [&] { print(follow && std::exchange(was_active, false) ? "follow-log" : "send-log"); });
    printer.Finish();
    return 0;
  }

  int ShowUsage(const std::string& name) override {
    Situation situation(options_, name);
    if (!name.empty()) situation.Require(name);
    std::vector<ctl::TableRow> table = {
        {"NAME", "STATE", "COMPUTE SECONDS", "MEMORY GIB-SECONDS", "STORAGE GIB-MONTHS", "COST"}};
    for (const RemoteSession& session : situation.survey.sessions) {
      const Usage usage = session.UsageUntil(static_cast<double>(std::time(nullptr) + 1));
      const std::optional<double> cost = CostOf(usage, situation.plan);
      table.push_back({session.record.name, session.State(), ctl::Decimal(usage.compute_seconds, 0),
                       ctl::Decimal(usage.memory_gib_seconds, 0),
                       ctl::Decimal(usage.storage_gib_months, 6),
                       cost ? ctl::Decimal(*cost, 4) : "-"});
      if (!options_.json) continue;
      ctl::PrintJson({{"name", session.record.name},
                      {"where", "cloud"},
                      {"state", session.State()},
                      {"compute_seconds", usage.compute_seconds},
                      {"memory_gib_seconds", usage.memory_gib_seconds},
                      {"storage_gib_months", usage.storage_gib_months},
                      {"cost", cost ? Json(*cost) : Json()}});
    }
    if (!options_.json) ctl::PrintTable(table);
    return 0;
  }

  int WithFiles(const std::string& name, const ctl::Purpose& purpose,
                const std::function<int(const v1::FetchedSession&)>& review) override {
    Situation situation(options_, name);
    RemoteSession& session = situation.Require(name);
    LocalFiles files(session.record);
    const std::string here = CurrentDirectory();
    std::optional<std::string> project = files.FindProject(situation.plan.project());
    if (!project && purpose.changes_project &&
        (!purpose.needs_files || !std::filesystem::is_empty(here))) {
      throw UserError("this is no clone of " + session.record.project + ", which " + name +
                      " was made from; run this in one, or in an empty directory");
    }
    if (purpose.needs_files) {
      WithPod(situation, session, [&] { files.Fetch(situation.cluster, purpose.with_ignored); });
    }
    if (!project) {
      // With no project here, a diff is shown against the upload.
      files.Seed(project.emplace(purpose.changes_project ? here : files.MakeStandIn()));
      if (purpose.changes_project) files.NoteOrigin(here);
    }
    return review(files.Describe(*project));
  }

 private:
  // A session whose pod cannot start must still be possible to delete.
  ctl::Unapplied FindUnapplied(const Situation& situation, RemoteSession& session) const {
    if (!session.record.uploaded) return {};
    const bool was_active = session.IsActive();
    ctl::Unapplied unapplied;
    try {
      LocalFiles files(session.record);
      WithPod(situation, session, [&] { files.Fetch(situation.cluster, /*with_ignored=*/false); });
      std::optional<std::string> project = files.FindProject(situation.plan.project());
      if (!project) files.Seed(project.emplace(files.MakeStandIn()));
      unapplied = ctl::Unapplied::Find(options_, session.record.name, files.Describe(*project));
    } catch (const std::exception& error) {
      unapplied = ctl::Unapplied::Unknown(error.what());
    }
    StopCatchingInterrupts();
    ctl::Warn(std::string("new files that git ignores are not looked for") +
              (was_active ? ", and the session is still at work" : ""));
    return unapplied;
  }

  int Report(const RemoteSession& session, const char* state,
             const ctl::Unapplied* unapplied = nullptr) const {
    Json json = SessionJson(session, state);
    if (unapplied != nullptr) json["not_applied"] = unapplied->lines;
    options_.json ? ctl::PrintJson(json) : ctl::PrintLine(session.record.name + " is " + state);
    return 0;
  }

  const ctl::Options& options_;
};

}  // namespace
}  // namespace agentjail::cloud

namespace agentjail::ctl {

std::unique_ptr<SessionBackend> MakeCloudBackend(const Options& options) {
  return std::make_unique<cloud::CloudBackend>(options);
}

void WithRemoteAudit(const Options& options, const std::string& name,
                     const std::function<void(const AuditSource&)>& read) {
  cloud::Situation situation(options, name);
  cloud::RemoteSession& session = situation.Require(name);
  const auto ask = [&](const v1::AuditQuery& query) {
    const auto kubectl = situation.cluster.Exec(session.object(), {"audit"});
    kubectl->Write(query.SerializeAsString());
    v1::AuditPage page;
    if (page.ParseFromString(situation.cluster.Finish(*kubectl))) return page;
    throw UserError("the pod's answer is garbled; run the command again");
  };
  bool has_begun = false;
  WithPod(situation, session, [&] {
    if (has_begun) return ctl::Warn(name + " has stopped; run the command again for its last rows");
    read([&](const v1::AuditQuery& query) {
      v1::AuditPage page = ask(query);
      has_begun = true;
      return page;
    });
  });
}

}  // namespace agentjail::ctl
