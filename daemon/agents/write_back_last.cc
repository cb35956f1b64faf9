// What WriteBack saves only once the sandbox is gone.
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/path.h"
#include "base/system.h"
#include "daemon/agents/write_back.h"

namespace agentjail::agents {
namespace {

// Across file systems the move is a copy, which must not be seen half done.
void MoveEntry(const std::string& from, const std::string& to, bool replace) {
  namespace fs = std::filesystem;
  const auto move = [&](const std::string& source) {
    return replace ? rename(source.c_str(), to.c_str()) : RenameIfAbsent(source, to);
  };
  if (move(from) == 0) return;
  if (errno != EXDEV) ThrowErrno("move to", to);
  const std::string draft = to + ".new-draft";
  fs::remove_all(draft);
  fs::copy(from, draft, fs::copy_options::recursive | fs::copy_options::skip_symlinks);
  Check(move(draft), "move to", to);
  fs::remove_all(from);
}

}  // namespace

void WriteBack::SaveLast(const std::string& name) {
  const std::string real_path = RealPathOf(name);
  const std::string copy_path = JoinPath(copy_, name);
  const Node node = host_.Stat(copy_path);
  const Role role = layout_.RoleOf(name, node);
  const auto is_routine = [&](const DirectoryEntry& entry) {
    return layout_.IsRoutine(JoinPath(name, entry.name));
  };
  if (role == Role::kTrigger && node.kind == NodeKind::kDirectory &&
      !std::ranges::all_of(host_.List(copy_path, kMaxSavedEntries), is_routine)) {
    Report(real_path, kMayRunLater);
  }
  if (role == Role::kDatabase && node.kind == NodeKind::kFile) {
    // A log belongs to one database, which sorts just before it and has left by now, or never will.
    const bool is_log = name.ends_with("-wal") || name.ends_with("-shm");
    const bool is_orphan = is_log && !moved_.contains(name.substr(0, name.size() - 4));
    if (is_orphan || host_.Stat(real_path).kind != NodeKind::kAbsent) {
      if (name.ends_with("-shm")) return;  // SQLite makes it anew.
      throw UserError(kChangedOutside);
    }
    MoveEntry(copy_path, real_path, /*replace=*/false);
    moved_.insert(name);
  }
  if (role != Role::kState) return;

  const FileText base = ReadRegularFile(JoinPath(base_, name), kMaxCopiedBytes);
  const bool real_is_unchanged = base && base == ReadRegularFile(real_path, kMaxCopiedBytes);
  const bool has_outgrown =
      node.kind == NodeKind::kFile && !ReadRegularFile(copy_path, kMaxCopiedBytes);
  if (real_is_unchanged && node.kind == NodeKind::kAbsent && ending_ == Ending::kExit) {
    Check(unlink(JoinPath(record_.real, name).c_str()), "remove", real_path);
  } else if (real_is_unchanged && has_outgrown) {
    MoveEntry(copy_path, PathWithoutLinks(real_path).get(), /*replace=*/true);
    unlink(JoinPath(base_, name).c_str());
  } else if (node.kind == NodeKind::kDirectory || has_outgrown) {
    MoveOut(name);
  }
}

// What the real directory has gained meanwhile stays.
void WriteBack::MoveOut(const std::string& name) {
  const std::string from = JoinPath(copy_, name);
  const std::string to = JoinPath(record_.real, name);
  const NodeKind kind = host_.Stat(from).kind;
  const NodeKind present = host_.Stat(to).kind;
  if (kind != NodeKind::kFile && kind != NodeKind::kDirectory) return;
  if (present == NodeKind::kAbsent) return MoveEntry(from, to, /*replace=*/false);
  if (kind == NodeKind::kDirectory && present == NodeKind::kDirectory) {
    for (const DirectoryEntry& entry : host_.List(from, SIZE_MAX)) {
      MoveOut(JoinPath(name, entry.name));
    }
    return;
  }
  const FileText text = ReadRegularFile(from, kMaxCopiedBytes);
  if (!text || text != ReadRegularFile(to, kMaxCopiedBytes)) KeepCopy(from, to, kChangedOutside);
}

// Where a link leads to the real file, the agent can rename a new one over the link.
void WriteBack::KeepReplaced(const std::string& name) {
  const std::string copy_path = JoinPath(copy_, name);
  const std::string real_path = JoinPath(record_.real, name);
  struct stat status {};
  if (lstat(copy_path.c_str(), &status) == -1 || !S_ISREG(status.st_mode)) return;
  const bool is_mount_point_or_real = status.st_size == 0 || status.st_nlink > 1;
  if (is_mount_point_or_real || layout_.RoleOf(name, host_.Stat(copy_path)) != Role::kState) return;
  const FileText text = ReadRegularFile(copy_path, kMaxCopiedBytes);
  if (text && text == host_.Read(ResolvePath(host_, real_path).path, kMaxCopiedBytes)) return;
  KeepCopy(copy_path, real_path, "it is no longer the file that the sandbox was given");
}

}  // namespace agentjail::agents
