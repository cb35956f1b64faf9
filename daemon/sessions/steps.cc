#include "daemon/sessions/steps.h"

#include <fcntl.h>

#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "daemon/sessions/plan.h"
#include "daemon/sessions/tree.h"

namespace agentjail::sessions {
namespace {

using Step = v1::StoredApply::Step;

constexpr char kDraftName[] = ".agentjail-apply.tmp";
constexpr char kLockNote[] = "locking";
constexpr char kChangedSince[] = "you have changed it since";

// How long after its note a lock can have been written by us, rather than by a later git.
constexpr time_t kLockSeconds = 10;

Entry Old(const Step& step) { return {step.old_mode(), step.old_id()}; }
Entry New(const Step& step) { return {step.new_mode(), step.new_id()}; }

// Whether the step is still to be taken.
bool IsDue(const Entry& present, const Step& step, const std::string& shown,
           v1::SessionChanges& report) {
  if (present != Old(step) && present != New(step)) AddConflict(report, shown, kChangedSince);
  return present == Old(step);
}

// A checkout by git gives a file the permissions of the user's umask, which is no change to keep.
bool IsFileDue(Tree& project, const Step& step, v1::SessionChanges& report) {
  const std::optional<struct stat> status = project.Stat(step.path());
  Entry present;
  if (status && !S_ISDIR(status->st_mode)) {
    const std::optional<Tree::Content> content = project.Read(step.path());
    present = {content ? ModeOf(*status) : S_IFIFO, content ? BlobId(content->bytes) : ""};
  }
  if (present != New(step) && present.InGit() == Old(step).InGit()) return true;
  return IsDue(present, step, step.path(), report);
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

GitRepository OpenForSteps(const v1::StoredApply& steps, const std::string& path) {
  const std::string work_tree = Beneath(steps.project(), path);
  const bool reachable = Tree(steps.project()).Directory(path) != -1;
  GitRepository repository = reachable ? OpenUsersRepository(work_tree) : GitRepository();
  if (repository == nullptr) throw UserError("the git repository in " + work_tree + " is gone");
  return repository;
}

std::vector<std::string> LocksFor(git_repository* repository,
                                  const v1::StoredApply::Repository& steps) {
  const std::string own = git_repository_path(repository);
  const std::string common = git_repository_commondir(repository);
  std::vector<std::string> locks = {own + "index.lock", own + "HEAD.lock",
                                    common + "packed-refs.lock"};
  for (const Step& ref : steps.refs()) locks.push_back(common + ref.path() + ".lock");
  return locks;
}

void TakeIndexSteps(git_repository* repository, const v1::StoredApply::Repository& steps) {
  if (steps.index().empty()) return;
  GitIndex index;
  CheckGit(git_repository_index(index.out(), repository), "read the project's git index");
  for (const bool removing : {true, false}) {
    for (const Step& step : steps.index()) {
      const git_index_entry* item = git_index_get_bypath(index, step.path().c_str(), 0);
      const Entry staged = item == nullptr ? Entry{} : Entry{item->mode, FromOid(&item->id)};
      if (staged != Old(step) || removing != (step.new_mode() == 0)) continue;
      // With no file times in the entry, git compares the content the next time it looks.
      git_index_entry entry{};
      entry.mode = step.new_mode();
      entry.id = ToOid(step.new_id());
      entry.path = step.path().c_str();
      if (item != nullptr)
        entry.flags_extended = item->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE;
      CheckGit(removing ? git_index_remove(index, entry.path, 0) : git_index_add(index, &entry),
               "stage " + step.path());
    }
  }
  CheckGit(git_index_write(index), "write the project's git index");
}

void TakeRefStep(git_repository* repository, const Step& step) {
  const char* name = step.path().c_str();
  if (step.new_id().empty()) {
    CheckGit(git_reference_remove(repository, name), "remove " + step.path());
    return;
  }
  const git_oid from = ToOid(step.old_id());
  const git_oid to = ToOid(step.new_id());
  const bool exists = !step.old_id().empty();
  GitReference moved;
  CheckGit(git_reference_create_matching(moved.out(), repository, name, &to, exists ? 1 : 0,
                                         exists ? &from : nullptr, "agentjail: session apply"),
           "move " + step.path());
}

bool IsRefDue(git_repository* repository, const std::string& top, const Step& step,
              v1::SessionChanges& report) {
  return IsDue({0, TipOf(repository, step.path())}, step,
               top.empty() ? step.path() : top + ": " + step.path(), report);
}

// The index belongs to HEAD's step, which comes first. If the user has switched branches since, or
// committed, it is not theirs to change.
bool IndexFollows(git_repository* repository, const v1::StoredApply::Repository& steps) {
  const Step& step = steps.refs(0);
  GitReference head;
  CheckGit(git_reference_lookup(head.out(), repository, "HEAD"), "read the project's HEAD");
  const char* target = git_reference_symbolic_target(head);
  const Id tip = TipOf(repository, "HEAD");
  return step.path() == (target != nullptr ? target : "HEAD") &&
         (tip == step.old_id() || tip == step.new_id());
}

}  // namespace

void CheckSteps(const v1::StoredApply& steps, v1::SessionChanges& report) {
  Tree project(steps.project());
  for (const Step& step : steps.files()) IsFileDue(project, step, report);
  for (const v1::StoredApply::Repository& each : steps.repositories()) {
    const GitRepository repository = OpenForSteps(steps, each.path());
    for (const Step& ref : each.refs()) IsRefDue(repository, each.path(), ref, report);
    if (!each.index().empty() && !IndexFollows(repository, each)) {
      AddConflict(report, Beneath(each.path(), "HEAD"), "you have committed or switched since");
    }
  }
}

void RequireUnlocked(const v1::StoredApply& steps, const std::string& notes) {
  const std::string note = JoinPath(notes, kLockNote);
  struct stat noted {};
  const bool was_killed = stat(note.c_str(), &noted) == 0;
  for (const v1::StoredApply::Repository& each : steps.repositories()) {
    for (const std::string& lock : LocksFor(OpenForSteps(steps, each.path()), each)) {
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

void TakeSteps(const v1::StoredApply& steps, Objects& objects, const std::string& notes,
               v1::SessionChanges& report) {
  TakeFileSteps(steps, objects, report);
  const std::string note = JoinPath(notes, kLockNote);
  for (const v1::StoredApply::Repository& each : steps.repositories()) {
    RequireUnlocked(steps, notes);
    const GitRepository repository = OpenForSteps(steps, each.path());
    Open(note, O_WRONLY | O_CREAT, 0600);
    const std::shared_ptr<void> until_done(nullptr, [&](void*) { unlink(note.c_str()); });
    if (IndexFollows(repository, each)) TakeIndexSteps(repository, each);
    for (const Step& ref : each.refs()) {
      if (IsRefDue(repository, each.path(), ref, report)) TakeRefStep(repository, ref);
    }
  }
}

}  // namespace agentjail::sessions
