#include "client/launcher/linux/supervisor/file_calls.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <optional>

#include "base/path.h"
#include "base/supervision.h"
#include "client/launcher/linux/ruleset.h"
#include "client/launcher/linux/supervisor/family.h"

namespace agentjail::supervisor {
namespace {

// open(2) ignores the flags that it does not know, and openat2(2) refuses them.
constexpr int kKnownOpenFlags = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK |
                                O_SYNC | O_DIRECT | O_DIRECTORY | O_NOFOLLOW | O_NOATIME;

// These files answer to whoever opens them, and the supervisor may do more than its caller.
bool IsKernelFile(const Place& place) {
  struct statfs system {};
  Require(fstatfs(place.nameless ? place.nameless.get() : place.directory.get(), &system));
  return system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
         system.f_type == DEVPTS_SUPER_MAGIC;
}

bool HoldsTerminal(pid_t process, std::string_view number) {
  const std::string directory = "/proc/" + std::to_string(process);
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(directory + "/fd", ignored), end; entry != end;
       entry.increment(ignored)) {
    if (std::filesystem::read_symlink(entry->path(), ignored).filename() != "ptmx") continue;
    const std::string details = directory + "/fdinfo/" + entry->path().filename().string();
    if (std::to_string(ProcField(details, "tty-index")) == number) return true;
  }
  return false;
}

class FileCall {
 public:
  FileCall(const Call& call, const Rights& rights, OwnSharedMemory& shared)
      : call_(call), rights_(rights), shared_(shared) {}

  // In each of these, `start` is a descriptor and `text` is the index of a path's argument.

  void Open(int start, int text, int flags, mode_t mode) {
    const int access = flags & O_ACCMODE;
    const bool follow = (flags & O_NOFOLLOW) == 0 && (~flags & (O_CREAT | O_EXCL)) != 0;
    const auto place = (flags & O_PATH) != 0 ? std::nullopt : Find(start, text, follow);
    // An old Landlock takes this for a read, and the kernel empties the file all the same.
    if ((flags & (O_TRUNC | O_PATH)) == O_TRUNC && access != O_WRONLY && access != O_RDWR &&
        LandlockAbi() < kLandlockTruncateAbi) {
      if (!place || !place->path.starts_with('/') || !MayWrite(*place)) Refuse(EACCES);
      return OpenFor(*place, flags, mode);
    }
    if (!place) return call_.LeaveToKernel();
    if (place->nameless) return OpenFor(*place, flags, mode);
    if (IsOwnTerminal(call_, rights_, place->path))
      return ReturnFile(OpenAt(*place, flags, 0), flags);

    const bool writes = access != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0;
    if (!(writes ? ServesWrite(*place) : ServesRead(*place))) return call_.LeaveToKernel();
    if ((flags & O_TMPFILE) == O_TMPFILE) {
      if (rights_.LandlockWrites(place->path)) return call_.LeaveToKernel();
      Refuse(EOPNOTSUPP);  // It could not be linked later.
    }
    OpenFor(*place, flags, mode);
  }

  void MakeDirectory(int start, int text, mode_t mode) {
    ChangeEntry(start, text, [&](const Place& place) {
      umask(call_.Umask());
      return mkdirat(place.directory.get(), place.name.c_str(), mode);
    });
  }

  void MakeNode(int start, int text, mode_t mode) {
    if (S_ISCHR(mode) || S_ISBLK(mode)) return call_.LeaveToKernel();
    ChangeEntry(start, text, [&](const Place& place) {
      umask(call_.Umask());
      return mknodat(place.directory.get(), place.name.c_str(), mode, 0);
    });
  }

  void MakeLink(int target, int start, int text) {
    ChangeEntry(start, text, [&](const Place& place) {
      if (GuardsBeneath(place, /*present=*/false)) Refuse(TypeAt(place) != 0 ? EEXIST : EACCES);
      return symlinkat(call_.ReadText(target).c_str(), place.directory.get(), place.name.c_str());
    });
  }

  void Remove(int start, int text, int flags) {
    ChangeEntry(start, text, [&](const Place& place) {
      return unlinkat(place.directory.get(), place.name.c_str(), flags);
    });
  }

  void Rename(int from_start, int from_text, int to_start, int to_text, unsigned flags) {
    const auto from = FindEntry(from_start, from_text);
    const auto to = FindEntry(to_start, to_text);
    if (!from || !to || !MayChange(*from) || !MayChange(*to) || !ServesBetween(*from, *to) ||
        (flags & RENAME_WHITEOUT) != 0) {
      return call_.LeaveToKernel();
    }
    const bool swaps = (flags & RENAME_EXCHANGE) != 0;
    if (TypeAt(*from) == 0 && errno == ENOENT) Refuse(ENOENT);
    if (GuardsBeneath(*from, /*present=*/!swaps)) Refuse(EBUSY);
    // What arrives may hold a protected name. `mv` then copies, and each file is judged.
    if (GuardsBeneath(*to, /*present=*/false)) Refuse(EXDEV);
    Require(renameat2(from->directory.get(), from->name.c_str(), to->directory.get(),
                      to->name.c_str(), flags));
    shared_.Note(from->path);
    shared_.Note(to->path);
    call_.Return(0);
  }

  void HardLink(int from_start, int from_text, int to_start, int to_text, int flags) {
    if ((flags & ~AT_SYMLINK_FOLLOW) != 0 && call_.ReadText(from_text).empty()) {
      return call_.LeaveToKernel();  // AT_EMPTY_PATH
    }
    const auto from = Find(from_start, from_text, (flags & AT_SYMLINK_FOLLOW) != 0);
    const auto to = FindEntry(to_start, to_text);
    if (!from || from->nameless || !to || !MayChange(*to) || !ServesBetween(*from, *to)) {
      return call_.LeaveToKernel();
    }
    const mode_t type = TypeAt(*from);
    if (type == 0) Refuse(errno);
    if (type == S_IFLNK && from->followed) throw PlaceChanged();
    if (TypeAt(*to) != 0) Refuse(EEXIST);
    if (!MayWrite(*from) || GuardsBeneath(*to, /*present=*/false)) Refuse(EXDEV);
    Require(linkat(from->directory.get(), from->name.c_str(), to->directory.get(), to->name.c_str(),
                   0));
    shared_.Note(to->path);
    call_.Return(0);
  }

 private:
  // Fails the call if the path leads nowhere: by the time that the kernel looked it might, and
  // Landlock would refuse it. Nothing if only the kernel can tell.
  std::optional<Place> Find(int start, int text, bool follow, bool entry = false) const try {
    const std::string written = call_.ReadText(text);
    const std::string_view trimmed(written.data(), written.find_last_not_of('/') + 1);
    const std::string_view last = trimmed.substr(trimmed.rfind('/') + 1);
    if (entry && (last.empty() || last == "." || last == "..")) return std::nullopt;
    return Locate(call_, start, written, follow || (!entry && written.ends_with('/')));
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (code == ENOENT || code == ENOTDIR || code == ELOOP) throw;
    return std::nullopt;
  }

  std::optional<Place> FindEntry(int start, int text) const {
    return Find(start, text, /*follow=*/false, /*entry=*/true);
  }

  bool MayWrite(const Place& place) const {
    return rights_.MayWrite(place.path) && shared_.Permits(rights_, place.path) &&
           !IsKernelFile(place);
  }

  bool MayChange(const Place& place) const {
    return rights_.MayWrite(ParentOf(place.path)) && MayWrite(place);
  }

  bool GuardsBeneath(const Place& place, bool present) const {
    return !rights_.All(
        [&](const PathTable& table) { return !table.GuardsBeneath(place.path, present); });
  }

  // A rule of Landlock's needs its path to exist at launch, and dies when that is replaced.
  bool KernelMayWrite(const Place& place) const {
    return !place.through_link && rights_.LandlockWrites(ParentOf(place.path));
  }

  bool ServesWrite(const Place& place) const { return !KernelMayWrite(place) && MayWrite(place); }

  bool ServesRead(const Place& place) const {
    const std::string& path = place.path;
    if (rights_.LandlockReads(ParentOf(path)) && rights_.LandlockReads(path)) return false;
    const mode_t type = TypeAt(place);
    if (type == 0 && errno == ENOENT) Refuse(ENOENT);
    if (type != S_IFDIR) return MayWrite(place);
    return !IsKernelFile(place) && rights_.All([&](const PathTable& table) {
      return table.Governing(path).second.read || table.LeadsToGrant(path);
    });
  }

  bool ServesBetween(const Place& from, const Place& to) const {
    return LandlockAbi() < kLandlockRenameAbi || !KernelMayWrite(from) || !KernelMayWrite(to);
  }

  template <typename Change>
  void ChangeEntry(int start, int text, const Change& change) {
    const auto place = FindEntry(start, text);
    if (!place || KernelMayWrite(*place) || !MayChange(*place)) {
      return call_.LeaveToKernel();
    }
    Require(change(*place));
    shared_.Note(place->path);
    call_.Return(0);
  }

  void OpenFor(const Place& place, int flags, mode_t mode) {
    if (place.nameless) return Reopen(place, flags);
    const mode_t type = TypeAt(place);
    if (type == S_IFCHR || type == S_IFBLK) return LeaveUnlessItEmpties(flags);
    if ((flags & O_CREAT) != 0) umask(call_.Umask());
    if (type == 0 && (flags & O_CREAT) != 0) return Create(place, flags, mode);
    if ((flags & (O_NONBLOCK | O_DIRECTORY)) != 0)
      return ReturnFile(OpenAt(place, flags, mode), flags);
    if (type == S_IFIFO) return OpenLater(place, flags, mode);

    // The supervisor must not wait, even for a lease or for a FIFO that has just taken the name.
    UniqueFd file = OpenAt(place, flags | O_NONBLOCK, mode);
    struct stat status {};
    if (file ? fstat(file.get(), &status) == 0 && S_ISFIFO(status.st_mode)
             : errno == EWOULDBLOCK || errno == ENXIO) {
      return OpenLater(place, flags, mode);
    }
    if (file) fcntl(file.get(), F_SETFL, flags & kKnownOpenFlags);
    ReturnFile(file, flags);
  }

  void Create(const Place& place, int flags, mode_t mode) {
    const UniqueFd file = OpenAt(place, flags | O_EXCL, mode);
    if (!file && errno == EEXIST && (flags & O_EXCL) == 0) throw PlaceChanged();
    try {
      ReturnFile(file, flags);
    } catch (const std::system_error&) {
      // The caller has no descriptor to spare, or was interrupted and will ask again.
      if (file) unlinkat(place.directory.get(), place.name.c_str(), 0);
      throw;
    }
    shared_.Note(place.path);
  }

  void OpenLater(const Place& place, int flags, mode_t mode) const {
    call_.AnswerLater(
        {place.directory.get()},
        [&] {
          return OpenExactly(place.directory.get(), place.name, Known(flags), mode).release();
        },
        [&](int file) { ReturnFile(UniqueFd(file), flags); });
  }

  // Landlock judges a removed file by the directory that it was in.
  void Reopen(const Place& place, int flags) const {
    struct stat status {};
    Require(fstat(place.nameless.get(), &status));
    const bool may_be_anothers = Contains(kSharedMemory, place.path);
    if (S_ISREG(status.st_mode) && place.path.starts_with('/') && !may_be_anothers &&
        MayWrite(place)) {
      const std::string link = OwnLink(place.nameless.get());
      return ReturnFile(UniqueFd(open(link.c_str(), Known(flags) | O_CLOEXEC, 0)), flags);
    }
    LeaveUnlessItEmpties(flags);
  }

  void LeaveUnlessItEmpties(int flags) const {
    if ((flags & (O_TRUNC | O_ACCMODE)) == O_TRUNC || (flags & O_ACCMODE) == O_ACCMODE) {
      Refuse(EACCES);
    }
    call_.LeaveToKernel();
  }

  static int Known(int flags) { return (flags & kKnownOpenFlags) | O_NOCTTY; }

  // Empty, with errno set, on failure.
  static UniqueFd OpenAt(const Place& place, int flags, mode_t mode) {
    UniqueFd file = OpenExactly(place.directory.get(), place.name, Known(flags), mode);
    if (!file && errno == ELOOP && place.followed) throw PlaceChanged();
    return file;
  }

  void ReturnFile(const UniqueFd& file, int flags) const {
    call_.ReturnDescriptor(static_cast<int>(Require(file.get())), (flags & O_CLOEXEC) != 0);
  }

  const Call& call_;
  const Rights& rights_;
  OwnSharedMemory& shared_;
};

}  // namespace

bool OwnSharedMemory::Permits(const Rights& rights, const std::string& path) const {
  if (rights.domains().back()->paths.Governing(path).first != kSharedMemory) return true;
  const std::string entry = path.substr(0, path.find('/', sizeof kSharedMemory));
  struct stat status {};
  return entries_.contains(entry) || lstat(entry.c_str(), &status) == -1;
}

void OwnSharedMemory::Note(const std::string& path) {
  if (ParentOf(path) != kSharedMemory) return;
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) {
    entries_.insert(path);
  } else {
    entries_.erase(path);
  }
}

void OwnSharedMemory::RemoveAll() {
  std::error_code ignored;
  for (const std::string& entry : entries_) std::filesystem::remove_all(entry, ignored);
}

bool IsOwnTerminal(const Call& call, const Rights& rights, const std::string& path) {
  if (ParentOf(path) != "/dev/pts") return false;
  const auto holds = [&](pid_t process) { return HoldsTerminal(process, BaseName(path)); };
  return holds(call.thread()) || std::ranges::any_of(Descendants(rights.domains()[0]->root), holds);
}

bool ServeFileCall(const Call& call, const Rights& rights, OwnSharedMemory& shared) {
  FileCall file(call, rights, shared);
  const auto at = [&](int index) { return call.Int(index); };
  switch (call.number()) {
    // clang-format off
    case SYS_openat: file.Open(at(0), 1, at(2), at(3)); break;
    case SYS_mkdirat: file.MakeDirectory(at(0), 1, at(2)); break;
    case SYS_mknodat: file.MakeNode(at(0), 1, at(2)); break;
    case SYS_symlinkat: file.MakeLink(0, at(1), 2); break;
    case SYS_unlinkat: file.Remove(at(0), 1, at(2)); break;
    case SYS_renameat2: file.Rename(at(0), 1, at(2), 3, at(4)); break;
    case SYS_linkat: file.HardLink(at(0), 1, at(2), 3, at(4)); break;
#ifdef SYS_renameat
    case SYS_renameat: file.Rename(at(0), 1, at(2), 3, 0); break;
#endif
#ifdef SYS_open
    case SYS_open: file.Open(AT_FDCWD, 0, at(1), at(2)); break;
    case SYS_creat: file.Open(AT_FDCWD, 0, O_WRONLY | O_CREAT | O_TRUNC, at(1)); break;
    case SYS_mkdir: file.MakeDirectory(AT_FDCWD, 0, at(1)); break;
    case SYS_mknod: file.MakeNode(AT_FDCWD, 0, at(1)); break;
    case SYS_symlink: file.MakeLink(0, AT_FDCWD, 1); break;
    case SYS_unlink: file.Remove(AT_FDCWD, 0, 0); break;
    case SYS_rmdir: file.Remove(AT_FDCWD, 0, AT_REMOVEDIR); break;
    case SYS_rename: file.Rename(AT_FDCWD, 0, AT_FDCWD, 1, 0); break;
    case SYS_link: file.HardLink(AT_FDCWD, 0, AT_FDCWD, 1, 0); break;
#endif
    default: return false;
      // clang-format on
  }
  return true;
}

}  // namespace agentjail::supervisor
