#include "client/ctl/cloud/launch.h"

#include <algorithm>

#include "base/files.h"
#include "base/pod_layout.h"
#include "base/session_names.h"
#include "base/text.h"
#include "client/ctl/cloud/attach.h"
#include "client/ctl/cloud/local_files.h"
#include "client/ctl/cloud/manifests.h"
#include "client/ctl/cloud/session_pod.h"
#include "client/ctl/cloud/upload.h"

namespace agentjail::cloud {
namespace {

// One command's run in one session.
class Run {
 public:
  Run(const Situation& situation, RemoteSession& session, bool detach)
      : situation_(situation), cluster_(situation.cluster), session_(session), detach_(detach) {}

  // Returns false if the session has no command.
  bool Join() {
    if (!session_.IsActive()) return false;
    EnsurePod(situation_, session_);
    v1::PodFrame request;
    *request.mutable_attach() = OwnWindow().value_or(v1::PodWindow());
    answer_ = link_.emplace(cluster_, session_.object()).Ask(request);
    if (answer_.ending()) EndPod();
    return answer_.has_running_in_terminal();
  }

  // Returns 0 if the command runs, and else the status of its refusal.
  int Start(v1::PodOrders orders) {
    orders.set_agent(session_.record.agent);
    orders.set_project(session_.record.remote_project);
    orders.set_directory(session_.record.remote_directory);
    orders.set_detach(detach_);
    if (const std::optional<v1::PodWindow> window = detach_ ? std::nullopt : OwnWindow()) {
      *orders.mutable_window() = *window;
      orders.set_terminal_type("xterm-256color");  // Which every image describes.
    }
    v1::PodFrame request;
    *request.mutable_start() = std::move(orders);
    for (int attempt = 0; attempt < 2 && (attempt == 0 || answer_.ending()); ++attempt) {
      if (attempt > 0) EndPod();
      EnsurePod(situation_, session_);
      answer_ = link_.emplace(cluster_, session_.object()).Ask(request);
    }
    if (answer_.has_running_in_terminal()) return 0;
    if (!answer_.has_refusal()) throw Busy();
    ctl::Warn(answer_.refusal());
    const int status = static_cast<int>(link_->Receive().exit_status());
    EndPod();
    return status;
  }

  int Follow() {
    const std::string& name = session_.record.name;
    const std::string goes_on = "; its work goes on: agentjailctl session resume --cloud " + name;
    if (detach_) {
      ctl::PrintLine(name);
      ctl::Warn("it runs in the cluster; to watch: agentjailctl session logs --cloud -f " + name);
      return 0;
    }
    std::optional<int> status;
    try {
      status = link_->Attach(answer_.running_in_terminal());
    } catch (const UserError& error) {
      throw UserError(error.what() + goes_on);
    }
    if (!status) ctl::Warn("detached from " + name + goes_on);
    if (!status) return 0;
    try {
      EndPod();
    } catch (const UserError&) {  // As when the session was deleted. The pod ends by itself.
    }
    return *status;
  }

  UserError Busy() const {
    const std::string& name = session_.record.name;
    return UserError("the session " + name + " is active, and takes one command at a time; join " +
                     "it with `agentjailctl session resume --cloud " + name + "`, or stop it");
  }

 private:
  void EndPod() {
    link_.reset();
    RemovePod(cluster_, session_, /*wait=*/true);
  }

  const Situation& situation_;
  const Cluster& cluster_;
  RemoteSession& session_;
  const bool detach_;
  std::optional<PodLink> link_;
  v1::PodFrame answer_;
};

bool AgreesToLogin(const v1::CloudLaunch& launch, bool yes) {
  const auto& sources = launch.login().sources();
  if (sources.empty()) return false;
  if (yes || ctl::Confirm("Send your " + launch.agent() + " login (" +
                          Join(Words(sources.begin(), sources.end()), ", ") +
                          ") to the cluster? Whoever may use the namespace can read it.")) {
    return true;
  }
  ctl::Warn("the login stays here, so the agent will ask you to sign in; --yes sends it");
  return false;
}

// Commits in the pod are the user's too.
std::string GitIdentity(const std::string& project) {
  std::string config = "[user]\n";
  for (const std::string key : {"name", "email"}) {
    const std::optional<std::string> value = AskGit(project, {"config", "user." + key});
    if (!value) continue;
    config += "\t" + key + " = \"";
    for (const char c : *value) {
      config += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    config += "\"\n";
  }
  return config;
}

v1::PodOrders OrdersFor(const v1::CloudLaunch& launch, const Words& argv, bool with_login) {
  v1::PodOrders orders;
  orders.mutable_argv()->Add(argv.begin(), argv.end());
  *orders.mutable_variables() = launch.variables();
  *orders.mutable_home_files() = launch.home_files();
  if (with_login) orders.mutable_home_files()->MergeFrom(launch.login().files());
  v1::NamedText& identity = *orders.add_home_files();
  identity.set_name(".gitconfig");
  identity.set_text(GitIdentity(launch.project()));
  return orders;
}

void NoteLaunch(const v1::CloudPlan& plan, const Words& argv, bool with_login, Record& record) {
  const v1::CloudLaunch& launch = plan.launch();
  record.remote_directory = launch.remote_directory();
  record.agent = launch.agent();
  record.argv = launch.command_holds_secret() ? Words() : argv;
  record.has_login |= with_login;
  record.managed.clear();
  for (const auto* files : {&launch.secret_files(), &plan.managed()}) {
    for (const v1::NamedText& file : *files) {
      const bool is_new = std::ranges::count(record.managed, file.name()) == 0;
      if (is_new && file.name().starts_with(pod::kManagedPrefix))
        record.managed.push_back(file.name());
    }
  }
}

// The Role may make and delete these, but not read or change them.
void SendPolicy(const Situation& situation, const RemoteSession& session, bool with_login,
                bool replace) {
  const v1::CloudLaunch& launch = situation.plan.launch();
  std::vector<Json> objects = {NetworkPolicyManifest(session, launch.egress()),
                               SecretManifest(session, situation.plan)};
  if (with_login) objects.push_back(LoginManifest(session, launch.login()));
  Words names;
  for (const Json& object : objects) {
    names.push_back(TextAt(object, "/kind") + "/" + TextAt(object, "/metadata/name"));
  }
  if (replace) situation.cluster.Delete(names, /*wait=*/false);
  situation.cluster.Create(objects);
}

Record NewRecord(const std::string& name, const v1::CloudPlan& plan) {
  if (plan.image().empty()) {
    throw UserError(
        "no image is chosen for remote sessions; build one with scripts/image, then run: "
        "agentjailctl policy set cloud.image IMAGE");
  }
  const std::string& project = plan.launch().project();
  Record record{.name = name,
                .id = ToHex(RandomBytes(8)),
                .project = project,
                .remote_project = plan.launch().remote_project(),
                .image = plan.image(),
                .cpus = plan.cpus(),
                .memory_gib = plan.memory_gib(),
                .storage_gib = plan.storage_gib(),
                .idle_minutes = plan.idle_minutes()};
  for (const Words& question : {Words{"rev-parse", "--verify", "HEAD"},
                                Words{"rev-list", "--max-parents=0", "-1", "HEAD"}}) {
    if (const auto commit = AskGit(project, question)) record.commits.push_back(*commit);
  }
  return record;
}

void TakeBack(const Cluster& cluster, const std::string& name) {
  try {
    RemoveSession(cluster, name);
  } catch (const UserError&) {
    ctl::Warn("a part of it is left; later, run: agentjailctl session delete --cloud " + name);
  }
}

// After a launch that did not start, so that `resume` runs the earlier command.
void RestoreRecord(const Cluster& cluster, RemoteSession& session, Record earlier) {
  earlier.managed = session.record.managed;  // The Secret that holds them was replaced.
  session.record = std::move(earlier);
  try {
    SaveRecord(cluster, session);
  } catch (const UserError&) {
    ctl::Warn("the session now has this command as its own; give another when you resume it");
  }
}

int LaunchNew(const Situation& situation, const std::string& name,
              const ctl::SessionLaunch& request) {
  const v1::CloudLaunch& launch = situation.plan.launch();
  Record record = NewRecord(name, situation.plan);
  const bool with_login = AgreesToLogin(launch, request.yes);
  NoteLaunch(situation.plan, request.argv, with_login, record);
  CatchInterrupts();
  std::optional<LocalFiles> files(record);
  std::optional<RemoteSession> session;
  std::optional<Run> run;
  const auto undo = [&] {
    files->Remove();
    if (session) TakeBack(situation.cluster, name);
  };
  try {
    files->NoteOrigin(launch.project());
    StageProject(launch, files->Base());
    const Json claim = ClaimManifest(record, situation.plan.storage_class());
    session.emplace(situation.cluster.Create({claim}).at(0), nullptr);
    SendPolicy(situation, *session, with_login, /*replace=*/false);
    ctl::Warn("starting the remote session " + name);
    EnsurePod(situation, *session);
    UploadProject(situation.cluster, record, files->Base());
    session->record.uploaded = true;
    SaveRecord(situation.cluster, *session);
    run.emplace(situation, *session, request.detach);
    if (const int refused = run->Start(OrdersFor(launch, request.argv, with_login))) {
      undo();
      return refused;
    }
  } catch (const Conflict&) {
    undo();
    throw UserError("the name " + name + " has just been taken; choose another");
  } catch (const std::exception&) {
    undo();
    throw;
  }
  files.reset();
  return run->Follow();
}

int LaunchAgain(const Situation& situation, RemoteSession& session,
                const ctl::SessionLaunch& request) {
  const v1::CloudLaunch& launch = situation.plan.launch();
  Record& record = session.record;
  if (!LocalFiles::Matches(record, launch.project())) {
    throw UserError("the name " + record.name + " is taken by a session of " + record.project +
                    "; choose another, or run: agentjailctl session resume --cloud " + record.name);
  }
  Run run(situation, session, request.detach);
  if (run.Join()) {
    if (request.argv != record.argv) throw run.Busy();
    return run.Follow();
  }
  if (session.IsActive()) throw run.Busy();
  const bool lacks_login = !record.has_login || record.agent != launch.agent();
  const bool with_login = lacks_login && AgreesToLogin(launch, request.yes);
  CatchInterrupts();
  const Record earlier = record;
  NoteLaunch(situation.plan, request.argv, with_login, record);
  SendPolicy(situation, session, with_login, /*replace=*/true);
  SaveRecord(situation.cluster, session);
  try {
    if (const int refused = run.Start(OrdersFor(launch, request.argv, with_login))) {
      RestoreRecord(situation.cluster, session, earlier);
      return refused;
    }
  } catch (const UserError&) {
    RestoreRecord(situation.cluster, session, earlier);
    throw;
  }
  return run.Follow();
}

}  // namespace

int Launch(const ctl::Options& options, const ctl::SessionLaunch& launch) {
  const std::string name = launch.name.empty() ? NewSessionName() : launch.name;
  v1::CloudQuery query;
  query.mutable_context()->mutable_settings()->Add(launch.settings.begin(), launch.settings.end());
  query.mutable_argv()->Add(launch.argv.begin(), launch.argv.end());
  query.set_agent(launch.agent);
  Situation situation(options, name, query);
  if (!situation.plan.refusal().empty()) throw UserError(situation.plan.refusal());
  std::vector<RemoteSession>& found = situation.survey.sessions;
  if (!found.empty() && LocalFiles::IsAbandoned(found[0].record)) {
    RemoveSession(situation.cluster, name);
    LocalFiles(found[0].record).Remove();
    found.clear();
  }
  const auto& credentials = situation.plan.launch().credentials();
  ctl::WarnAll(situation.plan.launch().notices());
  if (!credentials.empty()) {
    ctl::Warn("the policy sends these credentials along: " +
              Join(Words(credentials.begin(), credentials.end()), ", "));
  }
  return found.empty() ? LaunchNew(situation, name, launch)
                       : LaunchAgain(situation, situation.Require(name), launch);
}

int Resume(const ctl::Options& options, const std::string& name, const Words& arguments,
           bool detach) {
  Situation situation(options, name);
  if (!situation.plan.refusal().empty()) throw UserError(situation.plan.refusal());
  RemoteSession& session = situation.Require(name);
  CatchInterrupts();
  Run run(situation, session, detach);
  if (run.Join()) {
    if (!arguments.empty()) throw run.Busy();
    return run.Follow();
  }
  const Words command =
      ctl::CommandToResume(name, session.record.agent, session.record.argv, arguments, detach);
  v1::PodOrders orders;
  orders.mutable_argv()->Add(command.begin(), command.end());
  const int refused = run.Start(std::move(orders));
  return refused != 0 ? refused : run.Follow();
}

}  // namespace agentjail::cloud
