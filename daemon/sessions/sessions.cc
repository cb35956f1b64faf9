#include "daemon/sessions/sessions.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/session_log.h"
#include "base/session_names.h"
#include "base/text.h"
#include "daemon/audit/audit_sink.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/sessions/guard.h"
#include "daemon/sessions/journal.h"
#include "daemon/sessions/record.h"
#include "daemon/sessions/review.h"

namespace agentjail {
namespace {

constexpr size_t kMaxListedSessions = 100'000;

uint64_t StoredBytes(const std::string& directory) {
  uint64_t bytes = 0;
  sessions::Tree(directory).Walk("", [&](const std::string&, const struct stat& status) {
    bytes += status.st_blocks * 512;
    return true;
  });
  return bytes;
}

}  // namespace

Sessions::Sessions(std::string home, std::string state_directory, const Host& host,
                   AuditSink& audit)
    : home_(std::move(home)),
      state_directory_(std::move(state_directory)),
      host_(host),
      audit_(audit) {}

Sessions::~Sessions() {
  for (const auto& [directory, known] : locks_) {
    if (const std::shared_ptr<DirectoryLock> in_use = known.lock()) in_use->closing = true;
  }
}

// An earlier process may have died while it made or deleted a session.
void Sessions::Start(Sandboxes& sandboxes) {
  sandboxes_ = &sandboxes;
  const std::string all = SessionsDirectory(state_directory_);
  for (const DirectoryEntry& entry : host_.List(all, kMaxListedSessions)) {
    if (!entry.name.starts_with(".new-") && !entry.name.starts_with(".old-")) continue;
    InBackground([path = JoinPath(all, entry.name)] { RemoveTree(path); });
  }
}

void Sessions::InBackground(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  background_.remove_if([](const std::future<void>& done) {
    return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  background_.push_back(std::async(std::launch::async, [task = std::move(work)]() mutable {
    try {
      std::exchange(task, nullptr)();
    } catch (const std::exception& error) {
      spdlog::warn("sessions: {}", error.what());
    }
  }));
}

std::shared_ptr<Sessions::DirectoryLock> Sessions::LockOf(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  std::erase_if(locks_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<DirectoryLock> in_use = locks_[directory].lock();
  if (!in_use) locks_[directory] = in_use = std::make_shared<DirectoryLock>();
  return in_use;
}

std::string Sessions::DirectoryOf(const std::string& name) const {
  if (const std::string problem = SessionNameProblem(name); !problem.empty()) {
    throw UserError(problem);
  }
  return SessionDirectory(state_directory_, name);
}

v1::StoredSession Sessions::Require(const std::string& name) const {
  std::optional<v1::StoredSession> record = sessions::LoadRecord(DirectoryOf(name));
  if (record) return std::move(*record);
  throw UserError("there is no session " + name + "; see: agentjailctl session list");
}

std::string Sessions::AuditPrefix(const std::string& name) const {
  if (!SessionNameProblem(name).empty()) return name;
  const std::optional<v1::StoredSession> record = sessions::LoadRecord(DirectoryOf(name));
  return record ? record->id() : name;
}

v1::Session Sessions::Describe(const std::string& name, const v1::SessionQuery& query) {
  const std::string directory = DirectoryOf(name);
  v1::Session session;
  session.set_name(name);
  session.set_copy(SessionCopy(state_directory_, name));
  session.set_pid(claims_.RunningIn(name));
  try {
    const v1::StoredSession record = Require(name);
    const sessions::RunTimes runs = sessions::ReadRuns(directory, session.pid() != 0);
    session.set_id(record.id());
    session.set_state(session.pid() != 0 ? "active" : "stopped");
    session.set_project(record.project());
    session.set_created(record.created());
    session.set_last_active(std::max(runs.latest, record.created()));
    session.set_running_time(runs.total);
    session.set_apply_interrupted(sessions::Journal(directory).interrupted());
    session.set_directory(record.directory());
    session.set_agent(record.agent());
    *session.mutable_argv() = record.argv();
    *session.mutable_flags() = record.flags();
    if (!query.name().empty()) *session.mutable_variables() = record.variables();
    if (query.measure()) {
      session.set_stored_bytes(StoredBytes(directory) +
                               SessionLogBytes(SessionLog(state_directory_, name)));
    }
  } catch (const std::exception& error) {
    session.set_state("unreadable");
    session.set_problem(error.what());
  }
  return session;
}

v1::SessionList Sessions::List(const v1::SessionQuery& query) {
  if (!query.name().empty()) DirectoryOf(query.name());
  std::vector<std::string> names;
  for (DirectoryEntry& entry :
       host_.List(SessionsDirectory(state_directory_), kMaxListedSessions)) {
    const bool wanted = query.name().empty() || query.name() == entry.name;
    if (wanted && SessionNameProblem(entry.name).empty()) names.push_back(std::move(entry.name));
  }
  std::ranges::sort(names);
  v1::SessionList list;
  for (const std::string& name : names) *list.add_sessions() = Describe(name, query);
  return list;
}

v1::Session Sessions::Stop(const v1::SessionQuery& query) {
  claims_.Stop(query.name());
  Require(query.name());
  return Describe(query.name(), query);
}

v1::Session Sessions::Delete(const v1::SessionQuery& query) {
  const std::string& name = query.name();
  const std::string directory = DirectoryOf(name);
  if (host_.Stat(directory).kind == NodeKind::kAbsent) Require(name);
  claims_.Stop(name);
  const sessions::Claims::Claim claim = claims_.Take(name, 0, -1);
  const std::shared_ptr<DirectoryLock> in_use = LockOf(directory);
  in_use->closing = true;
  const std::lock_guard lock(in_use->mutex);
  in_use->closing = false;
  v1::Session session = Describe(name, query);
  if (session.apply_interrupted() && host_.Stat(session.project()).kind == NodeKind::kDirectory) {
    throw UserError("an apply of " + name +
                    " was interrupted; first finish it with `session apply " + name +
                    "`, or take it back with --undo");
  }
  // It is gone at once, however long the removal takes. On a full disk even a new name may fail.
  std::string doomed = JoinPath(ParentOf(directory), ".old-" + ToHex(RandomBytes(6)));
  if (rename(directory.c_str(), doomed.c_str()) == -1) doomed = directory;
  unlink(SessionLog(state_directory_, name).c_str());
  RemoveTree(doomed);
  audit_.RecordSoon({.session = session.id(),
                     .kind = "file",
                     .verdict = "allow",
                     .rule = "session/delete",
                     .subject = name});
  session.set_state("deleted");
  return session;
}

sessions::Places Sessions::PlacesOf(const std::string& name, const std::string& project) const {
  return {.name = name,
          .home = home_,
          .directory = DirectoryOf(name),
          .origin = project,
          .work = SessionCopy(state_directory_, name),
          .project = project};
}

sessions::Places Sessions::PlacesOf(const v1::SessionReview& review) const {
  const v1::FetchedSession& fetched = review.fetched();
  sessions::Places places = PlacesOf(
      review.name(), review.has_fetched() ? fetched.project() : Require(review.name()).project());
  if (review.has_fetched()) {
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
    if (fetched.id().empty() || !std::ranges::all_of(fetched.id(), is_plain) ||
        !fetched.project().starts_with('/')) {
      throw UserError("a fetched session needs an ID of letters, digits and -, and a project");
    }
    places.directory = FetchedDirectory(state_directory_, fetched.id());
    places.origin = fetched.base();
    places.work = fetched.work();
    places.project = ResolvePath(host_, fetched.project()).path;
    places.other_clone = fetched.other_clone();
  }
  const ResolvedPath project = ResolvePath(host_, places.project);
  if (project.kind != NodeKind::kDirectory || !project.links.empty()) {
    throw UserError(places.project + " is gone or has moved; put it back, or take the session's " +
                    "files from " + places.work);
  }
  return places;
}

std::shared_ptr<const Spec> Sessions::PreviewIn(const std::string& project,
                                                const v1::SessionReview& review) const {
  v1::Context context = review.context();
  context.set_directory(project);
  context.clear_session();
  context.add_environment("HOME=" + home_);
  return sandboxes_->Preview(context, "");
}

void Sessions::Record(const std::string& rule, const v1::SessionReview& review,
                      const v1::SessionChanges& changes) {
  if (!changes.applied()) return;
  const auto withheld = std::ranges::count_if(
      changes.files(), [](const auto& file) { return !file.withheld().empty(); });
  audit_.RecordSoon({.session = review.has_fetched() ? "" : AuditPrefix(review.name()),
                     .kind = "file",
                     .verdict = "allow",
                     .rule = rule,
                     .subject = review.name(),
                     .details = {{"project", changes.project()}},
                     .figures = {{"files", changes.files_size() - withheld},
                                 {"withheld", withheld},
                                 {"commits", changes.commits_size()},
                                 {"refs", changes.refs_size()},
                                 {"conflicts", changes.conflicts_size()}}});
}

v1::SessionChanges Sessions::Diff(const v1::SessionReview& review) {
  const sessions::Places places = PlacesOf(review);
  const std::shared_ptr<DirectoryLock> in_use = LockOf(places.directory);
  const std::lock_guard lock(in_use->mutex);
  return sessions::Diff(places, review,
                        sessions::MakeGuard(PreviewIn(places.project, review), places.project));
}

v1::SessionChanges Sessions::Apply(const v1::SessionReview& review) {
  const sessions::Places places = PlacesOf(review);
  const std::shared_ptr<DirectoryLock> in_use = LockOf(places.directory);
  const std::shared_ptr<DirectoryLock> project = LockOf(places.project);
  const std::scoped_lock lock(in_use->mutex, project->mutex);
  v1::SessionChanges changes = sessions::Apply(
      places, review, sessions::MakeGuard(PreviewIn(places.project, review), places.project));
  Record("session/apply", review, changes);
  if (!review.has_fetched() && claims_.RunningIn(places.name) != 0) {
    changes.add_notices(
        "the session is still active; what it does from now on takes another apply");
  }
  return changes;
}

v1::SessionChanges Sessions::Undo(const v1::SessionReview& review) {
  const sessions::Places places = PlacesOf(review);
  const std::shared_ptr<DirectoryLock> in_use = LockOf(places.directory);
  const std::shared_ptr<DirectoryLock> project = LockOf(places.project);
  const std::scoped_lock lock(in_use->mutex, project->mutex);
  v1::SessionChanges changes = sessions::Undo(places, review);
  Record("session/undo", review, changes);
  return changes;
}

}  // namespace agentjail
