#include "client/launcher/linux/mount_tree.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"

namespace agentjail {
namespace {

using Step = v1::MountStep;
using Options = std::initializer_list<std::pair<const char*, const char*>>;

// An editor or git may replace a file between two of our calls.
constexpr int kMountAttempts = 4;

std::string NameOf(std::string_view path) { return std::string(BaseName(path)); }

void SetAttributes(int tree, unsigned flags, mount_attr attributes) {
  Check(mount_setattr(tree, "", AT_EMPTY_PATH | flags, &attributes, sizeof attributes),
        "set mount attributes");
}

UniqueFd CloneTree(DirectoryOpener& from, const std::string& path, bool writable) {
  constexpr unsigned kFlags =
      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
  UniqueFd tree(
      Check(open_tree(from.Open(ParentOf(path)), NameOf(path).c_str(), kFlags), "bind", path));
  if (!writable) SetAttributes(tree.get(), AT_RECURSIVE, {.attr_set = MOUNT_ATTR_RDONLY});
  return tree;
}

UniqueFd NewFileSystem(const char* type, Options options, unsigned attributes) {
  const UniqueFd context(Check(fsopen(type, FSOPEN_CLOEXEC), "mount", type));
  for (const auto& [key, value] : options) {
    Check(fsconfig(context.get(), FSCONFIG_SET_STRING, key, value, 0), "configure", type);
  }
  Check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "mount", type);
  return UniqueFd(Check(fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | attributes),
                        "mount", type));
}

void Attach(int tree, int parent, const std::string& path) {
  Check(move_mount(tree, "", parent, NameOf(path).c_str(),
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
        "mount on", path);
}

bool IsMountPoint(int parent, const std::string& path) {
  struct statx status {};
  return statx(parent, NameOf(path).c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

void CheckMade(int result, const std::string& path) {
  if (result == -1 && errno != EEXIST) ThrowErrno("make", path);
}

class NoUmask {
 public:
  NoUmask() : saved_(umask(0)) {}
  NoUmask(const NoUmask&) = delete;
  ~NoUmask() { umask(saved_); }

 private:
  mode_t saved_;
};

}  // namespace

int DirectoryOpener::Open(std::string_view directory) {
  if (directory == "/") return root_.get();
  if (last_ && last_path_ == directory) return last_.get();
  last_path_ = directory;
  last_.reset();
  last_ = OpenWithoutLinks(root_.get(), last_path_);
  return last_.get();
}

MountTree::MountTree(UniqueFd host_root)
    : host_(std::move(host_root)), inside_(Open("/", O_PATH | O_DIRECTORY)) {}

MountTree::MountTree(const MountSteps& steps) : host_(Open("/", O_PATH | O_DIRECTORY)) {
  const NoUmask exact_modes;
  UniqueFd root = MakeMount(steps.at(0));
  Attach(root.get(), host_.root(), "/");
  inside_ = DirectoryOpener(std::move(root));
  for (int i = 1; i < steps.size(); ++i) Apply(steps[i]);
  Check(fchdir(inside_.root()), "enter the new root");
  Check(chroot("."), "enter the new root");
}

void MountTree::Seal() {
  for (const UniqueFd& tmpfs : unsealed_) {
    SetAttributes(tmpfs.get(), 0, {.attr_set = MOUNT_ATTR_RDONLY});
  }
  unsealed_.clear();
}

void MountTree::Apply(const Step& step) {
  for (int attempt = 1;; ++attempt) {
    try {
      return Attempt(step);
    } catch (const std::system_error& error) {
      host_.Forget();
      inside_.Forget();
      const int code = error.code().value();
      if (code == ENOENT && attempt < kMountAttempts) continue;
      // What is gone, or out of the user's own reach, needs no protection. The daemon sees a file
      // come back.
      const bool hosts_own = step.kind() != Step::BIND || step.source().empty();
      const bool unreachable = code == ENOENT || code == EACCES || code == ENAMETOOLONG;
      if (step.optional() || (unreachable && hosts_own)) return;
      throw;
    }
  }
}

void MountTree::Attempt(const Step& step) {
  const std::string& path = step.path();
  switch (step.kind()) {
    case Step::PIN:
      return Pin(path);
    case Step::DIRECTORY:
    case Step::FILE:
    case Step::SYMLINK:
    case Step::COPY:
      return MakeNode(step, ParentToWriteIn(path), NameOf(path));
    default:
      break;
  }
  const UniqueFd tree = MakeMount(step);
  if (step.kind() == Step::BIND || step.make_mount_point()) {
    struct stat status {};
    Check(fstat(tree.get(), &status), "examine", path);
    if (S_ISLNK(status.st_mode))
      throw std::system_error(ELOOP, std::generic_category(), "bind " + path);
    if (step.make_mount_point()) {
      const int parent = ParentToWriteIn(path);
      const std::string name = NameOf(path);
      // While a file is bound anew, "denied" is a safer thing to meet than an empty file.
      CheckMade(S_ISDIR(status.st_mode)
                    ? mkdirat(parent, name.c_str(), 0700)
                    : mknodat(parent, name.c_str(), S_IFREG | (rebuilding_ ? 0 : 0600), 0),
                path);
    }
  }
  Attach(tree.get(), inside_.Open(ParentOf(path)), path);
}

UniqueFd MountTree::MakeMount(const Step& step) {
  switch (step.kind()) {
    case Step::BIND:
      return CloneTree(host_, step.source().empty() ? step.path() : step.source(), step.writable());
    case Step::BIND_INSIDE:
      return CloneTree(inside_, step.source(), step.writable());
    case Step::DEVPTS:
      return NewFileSystem("devpts", {{"ptmxmode", "0666"}, {"mode", "0620"}}, MOUNT_ATTR_NOEXEC);
    case Step::PROC:
      try {
        return NewFileSystem("proc", {}, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
      } catch (const std::system_error&) {
        // A container that masks parts of /proc refuses a fresh one. Other processes then show,
        // but stay out of reach.
        return CloneTree(host_, "/proc", /*writable=*/true);
      }
    case Step::TMPFS: {
      char mode[16];
      std::snprintf(mode, sizeof mode, "%o", step.mode());
      UniqueFd tmpfs = NewFileSystem("tmpfs", {{"mode", mode}}, MOUNT_ATTR_NODEV);
      if (!step.writable()) {
        unsealed_.emplace_back(Check(fcntl(tmpfs.get(), F_DUPFD_CLOEXEC, 0), "dup"));
      }
      return tmpfs;
    }
    default:
      throw UserError("the daemon is newer than this program; install both from one release");
  }
}

void MountTree::MakeNode(const Step& step, int parent, const std::string& name) {
  const std::string& path = step.path();
  if (step.kind() == Step::DIRECTORY)
    return CheckMade(mkdirat(parent, name.c_str(), step.mode()), path);
  if (step.kind() == Step::SYMLINK) {
    return CheckMade(symlinkat(step.source().c_str(), parent, name.c_str()), path);
  }
  const UniqueFd file(
      openat(parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, step.mode()));
  if (!file) return CheckMade(-1, path);
  if (step.kind() == Step::FILE) return WriteAll(file.get(), step.source(), path);

  const UniqueFd original(Check(openat(host_.Open(ParentOf(path)), name.c_str(),
                                       O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
                                "open", path));
  struct stat status {};
  Check(fstat(original.get(), &status), "examine", path);
  Check(fchmod(file.get(), status.st_mode & 0777), "chmod", path);
  while (Check(sendfile(file.get(), original.get(), nullptr, 1 << 30), "copy", path) > 0) {
  }
}

// The kernel refuses to rename what is a mount point anywhere in the namespace. A pin in the
// sandbox's own tree would also refuse renames across it, with EXDEV; one in the hidden tree does
// not.
void MountTree::Pin(const std::string& path) {
  const int parent = host_.Open(ParentOf(path));
  if (IsMountPoint(parent, path)) return;
  Attach(CloneTree(host_, path, /*writable=*/true).get(), parent, path);
}

int MountTree::ParentToWriteIn(std::string_view path) {
  const int parent = inside_.Open(ParentOf(path));
  if (!rebuilding_) return parent;
  // The tmpfs is sealed by now, but a private second mount of it need not be.
  unlocked_parent_.reset(Check(
      open_tree(parent, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH), "reopen", path));
  SetAttributes(unlocked_parent_.get(), 0, {.attr_clr = MOUNT_ATTR_RDONLY});
  return unlocked_parent_.get();
}

void MountTree::Clear(const std::string& path) {
  const std::string name = NameOf(path);
  Check(fchdir(inside_.Open(ParentOf(path))), "enter", path);
  while (umount2(name.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
  const int parent = ParentToWriteIn(path);
  if (unlinkat(parent, name.c_str(), 0) == -1) unlinkat(parent, name.c_str(), AT_REMOVEDIR);
}

void MountTree::Repair(const v1::MountJob::Change& change) {
  const NoUmask exact_modes;
  rebuilding_ = change.rebuild();
  if (rebuilding_) Clear(change.path());
  for (const Step& step : change.steps()) {
    if (step.kind() != Step::PIN && !rebuilding_) {
      try {
        if (IsMountPoint(inside_.Open(ParentOf(step.path())), step.path())) continue;
      } catch (const std::system_error&) {
        continue;  // Its directory is gone again.
      }
    }
    Apply(step);
  }
  Seal();
}

}  // namespace agentjail
