// A session's part in a launch.

#include <fcntl.h>

#include <cstdio>

#include "base/clock.h"
#include "base/directories.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/session_names.h"
#include "base/text.h"
#include "daemon/host/processes.h"
#include "daemon/sandbox/sandbox.h"
#include "daemon/sessions/copy.h"
#include "daemon/sessions/launch_state.h"
#include "daemon/sessions/record.h"
#include "daemon/sessions/review.h"
#include "daemon/sessions/sessions.h"
#include "daemon/sessions/stored.h"
#include "policy/agents/profile.h"
#include "policy/files/built_in.h"
#include "policy/files/session_view.h"

namespace agentjail {
namespace {

// Holds the session from the launch until its sandbox is tidied away.
class SessionRun : public Companion {
 public:
  SessionRun(sessions::Claims::Claim claim, std::string directory, v1::LaunchRequest request,
             v1::StoredSession record)
      : claim_(std::move(claim)),
        directory_(std::move(directory)),
        request_(std::move(request)),
        record_(std::move(record)) {}

  void Start(const std::shared_ptr<const Spec>& spec, const Descriptors&) override {
    const std::string before = record_.SerializeAsString();
    sessions::RememberLaunch(request_, *spec, record_);
    if (record_.SerializeAsString() != before) sessions::SaveRecord(directory_, record_);
  }

  void Finish() override { sessions::NoteRun(directory_, /*begins=*/false); }

 private:
  const sessions::Claims::Claim claim_;
  const std::string directory_;
  const v1::LaunchRequest request_;
  v1::StoredSession record_;
};

void RequireOwnProject(const v1::StoredSession& record, const Spec& spec) {
  if (Contains(record.project(), spec.directory)) return;
  throw UserError("the name " + spec.session + " is taken by a session of " +
                  AbbreviateHome(record.project(), spec.home) +
                  "; choose another, or run: agentjailctl session resume " + spec.session);
}

// Without mounts, no path can show anything but what is there.
void MoveToCopy(Spec& spec) {
  const std::string project = spec.project;
  const std::string copy = SessionCopy(spec.state_directory, spec.session);
  for (std::string* path : {&spec.project, &spec.directory, &spec.program}) {
    *path = MovePath(*path, project, copy);
  }
  spec.environment["PWD"] = spec.directory;
  if (const auto search = spec.environment.find("PATH"); search != spec.environment.end()) {
    std::vector<std::string> places;
    for (const std::string_view place : Split(search->second, ':')) {
      places.push_back(MovePath(place, project, copy));
    }
    search->second = Join(places, ":");
  }
  spec.requested_paths.push_back({.path = project,
                                  .access = Access::kNone,
                                  .path_class = PathClass::kPolicy,
                                  .source = "--session " + spec.session,
                                  .layer = Layer::kFlag});
  spec.notices.push_back(
      "this launch has no mounts, so the session works at its copy's own path, " +
      AbbreviateHome(copy, spec.home));
}

}  // namespace

void RequireCopyable(const Spec& spec) {
  const bool is_shared = spec.project == "/tmp" || spec.project == "/var/tmp" ||
                         (ParentOf(spec.project) == "/" && IsSystemPath(spec.project));
  if (is_shared || Contains(spec.project, spec.home) ||
      Contains(spec.project, spec.state_directory) ||
      Contains(spec.state_directory, spec.project)) {
    throw UserError("a session copies its project, and " + spec.project +
                    " is none; start in a project's directory");
  }
}

void Sessions::FindProject(const Sandbox& sandbox, Spec& spec) const {
  if (spec.session.empty()) return;
  std::optional<v1::StoredSession> record = sessions::LoadRecord(DirectoryOf(spec.session));
  if (!record && !sandbox.request.context().session().empty()) record = Require(spec.session);
  if (!record) return RequireCopyable(spec);
  if (sandbox.request.argv().empty() && !Contains(record->project(), spec.directory)) {
    spec.directory = record->project();  // A question about a session may come from anywhere.
  }
  RequireOwnProject(*record, spec);
  spec.project = record->project();
}

// The session gets its name only once it is whole.
v1::StoredSession Sessions::Create(const Sandbox& sandbox, Spec& spec) {
  v1::StoredSession record;
  record.set_version(sessions::kStoredVersion);
  record.set_id(ToHex(RandomBytes(4)));
  record.set_project(spec.project);
  record.set_created(MicrosecondsNow());
  const sessions::Places places = PlacesOf(spec.session, spec.project);
  const std::string draft = JoinPath(ParentOf(places.directory), ".new-" + record.id());
  try {
    MakeDirectories(draft);
    sessions::ProjectCopy copy =
        sessions::CopyProject(host_, spec.project, JoinPath(draft, "project"),
                              [&] { return HasExited(sandbox.process.get()); });
    copy.base.set_version(sessions::kStoredVersion);
    const std::string base = JoinPath(draft, "base");
    WriteAll(Open(base, O_WRONLY | O_CREAT | O_EXCL, 0600).get(), copy.base.SerializeAsString(),
             base);
    sessions::SaveRecord(draft, record);
    Check(rename(draft.c_str(), places.directory.c_str()), "make", places.directory);
    if (!copy.unreadable.empty()) {
      const size_t others = copy.unreadable.size() - 1;
      spec.notices.push_back(
          "left out of the session's copy, since you cannot read it: " + copy.unreadable[0] +
          (others > 0 ? " and " + std::to_string(others) + " more" : ""));
    }
  } catch (const std::system_error& error) {
    RemoveTree(draft);
    const bool is_full = error.code().value() == ENOSPC || error.code().value() == EDQUOT;
    throw UserError("the session " + spec.session + " was not made: " + error.what() +
                    (is_full ? "; free space on the disk of " + state_directory_ +
                                   ", as with `agentjailctl session delete`"
                             : ""));
  } catch (...) {
    RemoveTree(draft);
    throw;
  }
  InBackground([places, in_use = LockOf(places.directory)] {
    const std::lock_guard lock(in_use->mutex);
    sessions::RecordBase(places, in_use->closing);
  });
  return record;
}

void Sessions::Enter(Sandbox& sandbox, Spec& spec, bool resumed) {
  if (spec.session.empty()) return;
  const std::string directory = DirectoryOf(spec.session);
  sessions::Claims::Claim claim;
  if (!sandbox.request.describe_only()) {
    claim = claims_.Take(spec.session, sandbox.pid, sandbox.process.get());
  }
  std::optional<v1::StoredSession> record = sessions::LoadRecord(directory);
  if (!record && !claim) return spec.session.clear();  // A new copy would be just like the project.
  if (!record) record = Create(sandbox, spec);
  RequireOwnProject(*record, spec);
  sessions::RestoreVariables(*record, spec);

  const std::string copy = SessionCopy(state_directory_, spec.session);
  if (host_.Stat(copy).kind != NodeKind::kDirectory) {
    throw UserError(copy + " is gone; run: agentjailctl session delete " + spec.session);
  }
  const ResolvedPath start = ResolvePath(host_, MovePath(spec.directory, spec.project, copy));
  if (start.kind != NodeKind::kDirectory || !start.links.empty()) {
    spec.notices.push_back("the session has no " + AbbreviateHome(spec.directory, spec.home) +
                           ", so it starts at the project's top");
    spec.environment["PWD"] = spec.directory = spec.project;
  }
  if (!HasMounts(spec.tier)) MoveToCopy(spec);
  spec.environment["AGENTJAIL_SESSION_NAME"] = spec.session;
  if (!claim) return;

  if (!resumed) {
    char number[20];
    std::snprintf(number, sizeof number, "%04llx",
                  static_cast<unsigned long long>(sessions::NoteRun(directory, /*begins=*/true)));
    spec.id = sandbox.id = record->id() + number;
  }
  sandbox.companions.push_back(
      std::make_unique<SessionRun>(std::move(claim), directory, sandbox.request, *record));
}

const Host& Sessions::HostOf(const Spec& spec) {
  if (!ShowsSessionCopy(spec)) return host_;
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Host>& host = hosts_[{spec.session, spec.project}];
  if (!host) host = std::make_unique<SessionHost>(host_, spec);
  return *host;
}

void Sessions::Continue(Spec& spec) {
  if (spec.agent.empty()) return;
  if (!spec.session.empty()) {
    sessions::ContinueConversation(spec, SessionAgentState(spec, ""));
  } else if (spec.launch_environment.contains(pod::kSessionVariable)) {
    sessions::ContinueConversation(spec, agents::StatePath(*agents::FindProfile(spec.agent), spec));
  }
}

}  // namespace agentjail
