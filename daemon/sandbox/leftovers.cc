#include "daemon/sandbox/leftovers.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <ctime>
#include <sstream>

#include "base/directories.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/agents/recover.h"
#include "daemon/audit/audit_sink.h"
#include "daemon/host/local_host.h"
#include "daemon/host/processes.h"
#include "daemon/sandbox/process_facts.h"

namespace agentjail {
namespace {

// ID.process holds this line, and then "PID STAMP".
constexpr char kProcessSuffix[] = ".process";
constexpr std::string_view kProcessHeader = "agentjail-process 1\n";

constexpr size_t kIdLength = 12;
constexpr time_t kDraftLifetimeSeconds = 3600;

bool IsSandboxId(std::string_view word) {
  return word.size() == kIdLength && word.find_first_not_of("0123456789abcdef") == word.npos;
}

// No descriptor if it has ended.
UniqueFd OpenIfRunning(pid_t pid) {
  try {
    UniqueFd process = OpenProcess(pid);
    return HasExited(process.get()) ? UniqueFd() : std::move(process);
  } catch (const std::system_error& error) {
    if (error.code().value() == EMFILE || error.code().value() == ENFILE) throw;
    return {};
  }
}

}  // namespace

Leftovers::Leftovers(EventLoop& loop, const Preparer::Parts& parts)
    : loop_(loop), parts_(parts), run_directory_(JoinPath(parts.state_directory, "run")) {}

std::string Leftovers::PathOf(const std::string& id, const char* suffix) const {
  return JoinPath(run_directory_, id + suffix);
}

// It is not synced: no process outlasts a power cut.
void Leftovers::Register(const Sandbox& sandbox) const {
  const Spec& spec = *sandbox.spec;
  const bool leaves_nothing =
      !spec.permissions.empty() && spec.enclosing.empty() && HasMounts(spec.tier);
  if (leaves_nothing) return;
  MakeDirectories(run_directory_);
  const std::string path = PathOf(sandbox.id, kProcessSuffix);
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(),
           std::string(kProcessHeader) + std::to_string(sandbox.pid) + " " +
               StartStampOf(sandbox.pid) + "\n",
           path);
}

void Leftovers::Unregister(const std::string& id) const {
  unlink(PathOf(id, kProcessSuffix).c_str());
}

UniqueFd Leftovers::OpenRegisteredProcess(const std::string& id) const {
  const std::string text = parts_.host.Read(PathOf(id, kProcessSuffix), 1024).value_or("");
  if (!text.starts_with(kProcessHeader)) return {};
  pid_t pid = 0;
  std::string stamp;
  if (!(std::istringstream(text.substr(kProcessHeader.size())) >> pid >> stamp)) return {};
  UniqueFd process = OpenIfRunning(pid);
  return StartStampOf(pid) == stamp ? std::move(process) : UniqueFd();
}

void Leftovers::SweepAllBut(const std::set<std::string>& live) {
  std::set<std::string> ids;
  for (const DirectoryEntry& entry : ListDirectory(run_directory_, SIZE_MAX)) {
    std::string id = entry.name.substr(0, entry.name.find_first_of(".-"));
    if (IsSandboxId(id) && !live.contains(id)) ids.insert(std::move(id));
  }
  Sweep(ids);
  RemoveOldDrafts();
}

// A command's children may outlive it, since no daemon was there to end them.
void Leftovers::Sweep(const std::set<std::string>& ids) try {
  std::set<std::string> unclaimed;
  for (const std::string& id : ids) {
    in_use_.erase(id);
    if (UniqueFd process = OpenRegisteredProcess(id)) {
      SweepAfter(std::move(process), id);
    } else {
      unclaimed.insert(id);
    }
  }
  while (!unclaimed.empty()) {
    const std::map<std::string, pid_t> users = FindUsersOf(unclaimed);
    for (const std::string& id : std::exchange(unclaimed, {})) {
      const auto user = users.find(id);
      if (user == users.end()) {
        SaveAndRemove(id);
      } else if (UniqueFd process = OpenIfRunning(user->second)) {
        SweepAfter(std::move(process), id);
      } else {
        unclaimed.insert(id);  // It has just ended, and may not have been the last.
      }
    }
  }
} catch (const std::system_error& error) {
  spdlog::warn("{} is not swept: {}", run_directory_, error.what());
}

void Leftovers::SweepAfter(UniqueFd process, const std::string& id) {
  in_use_[id] = loop_.WhenReadable(std::move(process), [this, id](int) { Sweep({id}); });
}

void Leftovers::SaveAndRemove(const std::string& id) {
  if (unlink(PathOf(id, kProcessSuffix).c_str()) == 0) {
    parts_.audit.RecordSoon({.session = id,
                             .kind = "exit",
                             .verdict = "allow",
                             .rule = "daemon/swept",
                             .reason = "it lost its daemon, so its exit status is unknown"});
    // Where permish inside a sandbox had its TMPDIR mounted.
    rmdir(("/tmp/permish-" + id).c_str());
  }
  // An exit that found an agent's lock taken has moved the state to the second.
  const bool saved = RecoverAgentState(PathOf(id), parts_.audit) &&
                     RecoverAgentState(PathOf(id, "-saving"), parts_.audit);
  if (!saved) {
    unsaved_.insert(id);
    has_unsaved_ = true;
    return;
  }
  try {
    for (const char* suffix : {"", "-saving", ".sock", ".granted"}) RemoveTree(PathOf(id, suffix));
    spdlog::info("swept what {} left", id);
  } catch (const std::system_error& error) {
    spdlog::warn("{} stays: {}", PathOf(id), error.what());
  }
}

void Leftovers::RetryUnsaved() {
  if (!has_unsaved_) return;
  loop_.Await([this] {
    for (const std::string& id : std::exchange(unsaved_, {})) SaveAndRemove(id);
    has_unsaved_ = !unsaved_.empty();
  });
}

// Files that were never renamed into place, and the throw-away HOME of a doctor that was killed.
// Clients make these too, so only age tells that one is abandoned.
void Leftovers::RemoveOldDrafts() const {
  for (const std::string& directory : {parts_.state_directory, run_directory_}) {
    for (const DirectoryEntry& entry : ListDirectory(directory, SIZE_MAX)) {
      const bool is_draft =
          GlobMatch("*.new-????????????", entry.name) ||
          (entry.kind == NodeKind::kDirectory && GlobMatch("doctor-??????", entry.name));
      const std::string path = JoinPath(directory, entry.name);
      struct stat status {};
      if (!is_draft || lstat(path.c_str(), &status) == -1) continue;
      if (std::time(nullptr) - status.st_mtime < kDraftLifetimeSeconds) continue;
      try {
        RemoveTree(path);
      } catch (const std::system_error& error) {
        spdlog::warn("{} stays: {}", path, error.what());
      }
    }
  }
}

}  // namespace agentjail
