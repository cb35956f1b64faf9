#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include <array>
#include <cstring>

#include "base/linux/held_calls.h"
#include "base/path.h"
#include "client/launcher/linux/supervisor/file_calls.h"

namespace agentjail::supervisor {
namespace {

// The file that a call names, held so that it cannot be exchanged for another.
class MetadataCall {
 public:
  MetadataCall(const Call& call, const Rights& rights, const OwnSharedMemory& shared)
      : call_(call), rights_(rights), shared_(shared) {}

  MetadataCall& OnDescriptor(int fd) {
    const std::string link = fd == AT_FDCWD ? call_.Proc("cwd") : call_.DescriptorLink(fd);
    file_.reset(open(link.c_str(), O_PATH | O_CLOEXEC));
    if (!file_) Refuse(errno == ENOENT ? EBADF : errno);
    path_ = PathOfLink(OwnLink(file_.get()));
    return *this;
  }

  // `text` is the index of the path's argument.
  MetadataCall& OnPath(int start, int text, int flags = 0) {
    if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) != 0) Refuse(EINVAL);
    if (call_.Word(text) == 0 && start != AT_FDCWD) return OnDescriptor(start);
    const std::string written = call_.ReadText(text);
    if (written.empty() && (flags & AT_EMPTY_PATH) != 0) return OnDescriptor(start);
    const bool follow = (flags & AT_SYMLINK_NOFOLLOW) == 0 || written.ends_with('/');
    Place place = Locate(call_, start, written, follow);
    file_ = Pin(place);
    path_ = std::move(place.path);
    return *this;
  }

  void SetMode(mode_t mode) { Finish(chmod(Permitted().c_str(), mode)); }
  void SetOwner(uid_t user, gid_t group) { Finish(chown(Permitted().c_str(), user, group)); }
  void SetLength(off_t length) { Finish(truncate(Permitted().c_str(), length)); }

  void SetAttribute() {
    if (call_.Word(3) > XATTR_SIZE_MAX) Refuse(E2BIG);
    const std::string value = call_.Read(call_.Word(2), call_.Word(3));
    Finish(setxattr(Permitted().c_str(), call_.ReadText(1).c_str(), value.data(), value.size(),
                    call_.Int(4)));
  }

  void RemoveAttribute() { Finish(removexattr(Permitted().c_str(), call_.ReadText(1).c_str())); }

  // `Times` is one of the three layouts that the kernel has had.
  template <typename Times>
  void SetTimes(int index, int (*set)(const char*, const Times*)) {
    if (call_.Word(index) == 0) {
      if (path_ == "/dev/null") return call_.Return(0);  // Scripts touch it.
      return Finish(set(Permitted().c_str(), nullptr));
    }
    std::array<Times, std::is_same_v<Times, utimbuf> ? 1 : 2> times{};
    std::memcpy(times.data(), call_.Read(call_.Word(index), sizeof times).data(), sizeof times);
    Finish(set(Permitted().c_str(), times.data()));
  }

 private:
  // A name for the file that leads to it alone, even if it is a link.
  std::string Permitted() const {
    struct stat status {};
    Require(fstat(file_.get(), &status));
    const bool nameless = !path_.starts_with('/') || status.st_nlink == 0;
    const bool writable = rights_.MayWrite(path_) && shared_.Permits(rights_, path_) &&
                          !S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode) &&
                          !Contains("/proc", path_);
    if (!nameless && !writable && !IsOwnTerminal(call_, rights_, path_)) Refuse(EACCES);
    return OwnLink(file_.get());
  }

  void Finish(int result) const { call_.Return(Require(result)); }

  const Call& call_;
  const Rights& rights_;
  const OwnSharedMemory& shared_;
  UniqueFd file_;
  std::string path_;
};

int SetExactTimes(const char* path, const timespec* times) {
  return utimensat(AT_FDCWD, path, times, 0);
}

}  // namespace

bool ServeMetadataCall(const Call& call, const Rights& rights, const OwnSharedMemory& shared) {
  MetadataCall file(call, rights, shared);
  const auto at = [&](int index) { return call.Int(index); };
  constexpr int kOfLink = AT_SYMLINK_NOFOLLOW;
  switch (call.number()) {
    // clang-format off
    case SYS_fchmod: file.OnDescriptor(at(0)).SetMode(at(1)); break;
    case SYS_fchmodat: file.OnPath(at(0), 1).SetMode(at(2)); break;
    case kFchmodat2: file.OnPath(at(0), 1, at(3)).SetMode(at(2)); break;
    case SYS_fchown: file.OnDescriptor(at(0)).SetOwner(at(1), at(2)); break;
    case SYS_fchownat: file.OnPath(at(0), 1, at(4)).SetOwner(at(2), at(3)); break;
    case SYS_utimensat: file.OnPath(at(0), 1, at(3)).SetTimes(2, SetExactTimes); break;
    case SYS_truncate: file.OnPath(AT_FDCWD, 0).SetLength(static_cast<off_t>(call.Word(1))); break;
    case SYS_setxattr: file.OnPath(AT_FDCWD, 0).SetAttribute(); break;
    case SYS_lsetxattr: file.OnPath(AT_FDCWD, 0, kOfLink).SetAttribute(); break;
    case SYS_fsetxattr: file.OnDescriptor(at(0)).SetAttribute(); break;
    case SYS_removexattr: file.OnPath(AT_FDCWD, 0).RemoveAttribute(); break;
    case SYS_lremovexattr: file.OnPath(AT_FDCWD, 0, kOfLink).RemoveAttribute(); break;
    case SYS_fremovexattr: file.OnDescriptor(at(0)).RemoveAttribute(); break;
#ifdef SYS_open
    case SYS_chmod: file.OnPath(AT_FDCWD, 0).SetMode(at(1)); break;
    case SYS_chown: file.OnPath(AT_FDCWD, 0).SetOwner(at(1), at(2)); break;
    case SYS_lchown: file.OnPath(AT_FDCWD, 0, kOfLink).SetOwner(at(1), at(2)); break;
    case SYS_utime: file.OnPath(AT_FDCWD, 0).SetTimes<utimbuf>(1, utime); break;
    case SYS_utimes: file.OnPath(AT_FDCWD, 0).SetTimes<timeval>(1, utimes); break;
    case SYS_futimesat: file.OnPath(at(0), 1).SetTimes<timeval>(2, utimes); break;
#endif
    default: return false;
      // clang-format on
  }
  return true;
}

}  // namespace agentjail::supervisor
