#include "daemon/sessions/steps.h"

#include <fcntl.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "daemon/sessions/git_steps.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/tree.h"

namespace agentjail::sessions {
namespace {

using Step = v1::StoredApply::Step;

constexpr char kDraftName[] = ".agentjail-apply.tmp";
constexpr char kLockNote[] = "locking";

// How long after its note a lock can have been written by us, rather than by a later git.
constexpr time_t kLockSeconds = 10;

Entry Old(const Step& step) { return {step.old_mode(), step.old_id()}; }
Entry New(const Step& step) { return {step.new_mode(), step.new_id()}; }

// Whether the step is still to be taken. A checkout by git gives a file the permissions of the
// user's umask, which is no change to keep.
bool IsFileDue(Tree& project, const Step& step, v1::SessionChanges& report) {
  const std::optional<struct stat> status = project.Stat(step.path());
  Entry present;
  if (status && !S_ISDIR(status->st_mode)) {
    const std::optional<Tree::Content> content = project.Read(step.path());
    present = {content ? ModeOf(*status) : S_IFIFO, content ? BlobId(content->bytes) : ""};
  }
  if (present != New(step) && present.InGit() == Old(step).InGit()) return true;
  if (present != New(step)) AddConflict(report, step.path(), kChangedSince);
  return false;
}

void WriteEntry(Tree& project, const Step& step, Objects& objects, v1::SessionChanges& report) {
  const std::string& path = step.path();
  const int directory = project.Directory(DirectoryOf(path));
  if (directory == -1) return AddConflict(report, path, "its directory is gone, or is now a link");
  const std::string content = objects.Read(step.new_id());
  try {
    if (S_ISLNK(step.new_mode())) {
      Check(symlinkat(content.c_str(), directory, kDraftName), "write", path);
    } else {
      const UniqueFd draft(
          Check(openat(directory, kDraftName, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                "write", path));
      WriteAll(draft.get(), content, path);
      Check(fchmod(draft.get(), step.new_mode() & 0777), "chmod", path);
    }
  } catch (...) {
    unlinkat(directory, kDraftName, 0);
    throw;
  }
  if (renameat(directory, kDraftName, directory, NameOf(path).c_str()) == 0) return;
  const int error = errno;
  unlinkat(directory, kDraftName, 0);
  if (error == EISDIR)
    return AddConflict(report, path, "it is a directory that holds files of yours");
  throw std::system_error(error, std::generic_category(), "replace " + path);
}

// What goes comes first, since a file may take the place of a directory, or the reverse.
void TakeFileSteps(const v1::StoredApply& steps, Objects& objects, v1::SessionChanges& report) {
  Tree project(steps.project());
  for (const Step& step : steps.files()) {
    const bool due = step.new_mode() == 0 && IsFileDue(project, step, report);
    const int directory = project.Directory(DirectoryOf(step.path()));
    if (directory != -1) unlinkat(directory, kDraftName, 0);
    if (due) Check(unlinkat(directory, NameOf(step.path()).c_str(), 0), "remove", step.path());
  }
  for (auto step = steps.directories().rbegin(); step != steps.directories().rend(); ++step) {
    const int parent = project.Directory(DirectoryOf(step->path()));
    if (step->new_mode() != 0 || parent == -1) continue;
    unlinkat(parent, NameOf(step->path()).c_str(), AT_REMOVEDIR);  // Only if it is empty.
    project.Forget();
  }
  for (const Step& step : steps.directories()) {
    const int parent = project.Directory(DirectoryOf(step.path()));
    if (step.new_mode() == 0 || parent == -1) continue;
    const int made = mkdirat(parent, NameOf(step.path()).c_str(), S_IRWXU);
    if (made == -1 && errno != EEXIST) ThrowErrno("mkdir", step.path());
    const int directory = project.Directory(step.path());
    struct stat status {};
    if (directory != -1 && fstat(directory, &status) == 0 && (status.st_mode & 0777) == S_IRWXU) {
      Check(fchmod(directory, (step.new_mode() & 0777) | S_IRWXU), "chmod", step.path());
    }
  }
  for (const Step& step : steps.files()) {
    if (step.new_mode() != 0 && IsFileDue(project, step, report)) {
      WriteEntry(project, step, objects, report);
    }
  }
}

}  // namespace

void CheckSteps(const v1::StoredApply& steps, v1::SessionChanges& report) {
  Tree project(steps.project());
  for (const Step& step : steps.files()) IsFileDue(project, step, report);
  for (const RepositorySteps& each : steps.repositories()) {
    CheckGitSteps(steps.project(), each, report);
  }
}

void RequireUnlocked(const v1::StoredApply& steps, const std::string& notes) {
  const std::string note = JoinPath(notes, kLockNote);
  struct stat noted {};
  const bool was_killed = stat(note.c_str(), &noted) == 0;
  for (const v1::StoredApply::Repository& each : steps.repositories()) {
    for (const std::string& lock : LocksFor(steps.project(), each)) {
      struct stat status {};
      if (lstat(lock.c_str(), &status) == -1) continue;
      const time_t age = ModificationTime(status).tv_sec - ModificationTime(noted).tv_sec;
      if (was_killed && age >= 0 && age <= kLockSeconds && unlink(lock.c_str()) == 0) continue;
      throw UserError(lock +
                      " exists; wait for the git that runs there, or remove it if none does");
    }
  }
  unlink(note.c_str());
}

bool TakeSteps(const v1::StoredApply& steps, Objects& objects, const std::string& notes,
               v1::SessionChanges& report) {
  // A repository that goes would keep its directory from going.
  for (const RepositorySteps& each : steps.repositories()) {
    if (each.removed()) TakeGitSteps(steps.project(), each, report);
  }
  TakeFileSteps(steps, objects, report);
  const std::string note = JoinPath(notes, kLockNote);
  bool clean = true;
  for (const RepositorySteps& each : steps.repositories()) {
    if (each.removed()) continue;
    RequireUnlocked(steps, notes);
    Open(note, O_WRONLY | O_CREAT, 0600);
    const std::shared_ptr<void> until_done(nullptr, [&](void*) { unlink(note.c_str()); });
    clean = TakeGitSteps(steps.project(), each, report) && clean;
  }
  return clean;
}

}  // namespace agentjail::sessions
