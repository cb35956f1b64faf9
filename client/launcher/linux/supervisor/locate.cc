#include "client/launcher/linux/supervisor/locate.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>
#include <memory>

#include "base/path.h"
#include "base/text.h"

namespace agentjail::supervisor {
namespace {

constexpr int kMaxLinksFollowed = 40;  // The kernel's own limit.
constexpr std::string_view kRemovedMark = " (deleted)";

struct stat StatusOf(const UniqueFd& file) {
  struct stat status {};
  Require(fstat(file.get(), &status));
  return status;
}

bool IsSameFile(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

UniqueFd RequireOpen(UniqueFd file) {
  Require(file.get());
  return file;
}

// Empty, with errno set, if `name` is no link.
std::string TargetOf(int directory, const std::string& name) {
  char target[PATH_MAX];
  const ssize_t size = readlinkat(directory, name.c_str(), target, sizeof target);
  return size > 0 ? std::string(target, size) : "";
}

std::string NameIn(const UniqueFd& parent, const struct stat& wanted) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(OwnLink(parent.get()).c_str()),
                                                    closedir);
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    struct stat status {};
    fstatat(parent.get(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
    if (IsSameFile(status, wanted)) return entry->d_name;
  }
  Refuse(ENAMETOOLONG);
}

// The kernel's name for a descriptor need not lead to it, as in a mount that was detached, so it
// is checked.
std::string CanonicalPath(const UniqueFd& file) {
  UniqueFd above;
  std::string below;  // The kernel names nothing deeper than PATH_MAX.
  for (const UniqueFd* at = &file;; at = &above) {
    std::string path = TargetOf(AT_FDCWD, OwnLink(at->get()));
    const struct stat status = StatusOf(*at);
    if (path.empty()) {
      if (!S_ISDIR(status.st_mode)) Refuse(ENAMETOOLONG);
      above = RequireOpen(OpenExactly(at->get(), "..", O_PATH));
      below.insert(0, "/" + NameIn(above, status));
      continue;
    }
    if (status.st_nlink == 0 && path.ends_with(kRemovedMark)) return path + below;
    const UniqueFd named = OpenExactly(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    if (named && IsSameFile(StatusOf(named), status)) return path + below;
    if (!named && errno == EACCES) Refuse(EACCES);
    throw PlaceChanged();
  }
}

// Goes from descriptor to descriptor as the kernel does, so a directory that moves meanwhile is
// still the one that was meant.
class Lookup {
 public:
  Lookup(const Call& call, int start) : call_(call), start_(start) {}

  Place Find(std::string text, bool follow) {
    for (;;) {
      const size_t end = text.find_last_not_of('/') + 1;
      const size_t begin = end == 0 ? 0 : text.rfind('/', end - 1) + 1;
      const std::string name = text.substr(begin, end - begin);
      const std::string slash = end < text.size() ? "/" : "";
      if (name.empty() || name == "." || name == "..") {
        Enter(text);
        return Finish(CanonicalPath(at_), ".", follow);
      }
      Enter(text.substr(0, begin));
      const std::string target = follow ? TargetOf(at_.get(), name) : "";
      if (target.empty()) return Finish(JoinPath(CanonicalPath(at_), name), name + slash, follow);
      text = Follow(name, target);
      if (text.empty()) return OfOwnLink(name + slash);
      text += slash;
    }
  }

 private:
  Place Finish(std::string path, std::string name, bool followed) {
    return {std::move(path), std::move(at_), std::move(name), followed, links_ > 0};
  }

  void EnterCallers(const std::string& link) {
    at_.reset(open(link.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!at_) Refuse(errno == ENOENT ? EBADF : errno);
  }

  void Enter(std::string way) {
    if (way.starts_with('/')) {
      EnterCallers(call_.Proc("root"));
      way.erase(0, way.find_first_not_of('/'));
    } else if (!at_) {
      EnterCallers(start_ == AT_FDCWD ? call_.Proc("cwd") : call_.DescriptorLink(start_));
    }
    if (way.empty() || EnterWithoutLinks(way)) return;
    for (const std::string_view part : Split(way, '/')) {
      const std::string name(part);
      if (name.empty() || EnterWithoutLinks(name)) continue;
      const std::string target = TargetOf(at_.get(), name);
      if (target.empty()) throw PlaceChanged();
      if (const std::string next = Follow(name, target); !next.empty()) {
        Enter(next);
      } else {
        at_ = RequireOpen(
            UniqueFd(openat(at_.get(), name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)));
      }
    }
  }

  bool EnterWithoutLinks(const std::string& way) {
    UniqueFd next = OpenExactly(at_.get(), way, O_PATH | O_DIRECTORY);
    if (!next && errno == ELOOP) return false;
    at_ = RequireOpen(std::move(next));
    return true;
  }

  // Where the link `name` leads for the caller. Empty for one of the caller's own in /proc, which
  // leads to an open file whatever its text says.
  std::string Follow(const std::string& name, const std::string& target) {
    if (++links_ > kMaxLinksFollowed) Refuse(ELOOP);
    const std::string directory = TargetOf(AT_FDCWD, OwnLink(at_.get()));
    if (!Contains("/proc", directory)) {
      // The kernel refuses to follow another user's link in a place such as /tmp.
      if (faccessat(at_.get(), name.c_str(), F_OK, 0) == -1 && errno == EACCES) Refuse(EACCES);
      return target;
    }
    std::string process = std::to_string(call_.Process());
    const std::string thread = std::to_string(call_.thread());
    if (directory == "/proc" && name == "self") return process;
    if (directory == "/proc" && name == "thread-self") return process + "/task/" + thread;
    if (Contains("/proc/" + process, directory) || Contains("/proc/" + thread, directory))
      return "";
    if (target.ends_with(kRemovedMark)) Refuse(EACCES);
    return target;
  }

  Place OfOwnLink(const std::string& name) {
    UniqueFd file = RequireOpen(UniqueFd(openat(at_.get(), name.c_str(), O_PATH | O_CLOEXEC)));
    std::string path = TargetOf(AT_FDCWD, OwnLink(file.get()));
    const struct stat status = StatusOf(file);
    if (S_ISDIR(status.st_mode)) {
      at_ = std::move(file);
      return Finish(CanonicalPath(at_), ".", /*followed=*/true);
    }
    if (path.ends_with(kRemovedMark) && status.st_nlink == 0) {
      path.resize(path.size() - kRemovedMark.size());
    } else if (path.empty() || path.starts_with('/')) {
      path = CanonicalPath(file);
      at_ = OpenExactly(AT_FDCWD, std::string(ParentOf(path)), O_PATH | O_DIRECTORY);
      if (!at_) throw PlaceChanged();
      return Finish(path, std::string(BaseName(path)), /*followed=*/false);
    }
    return {.path = std::move(path), .nameless = std::move(file)};
  }

  const Call& call_;
  int start_;
  UniqueFd at_;
  int links_ = 0;
};

}  // namespace

UniqueFd OpenExactly(int directory, const std::string& name, int flags, mode_t mode) {
  const open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC),
                     .mode = (flags & O_CREAT) != 0 ? mode & 07777 : 0,
                     .resolve = RESOLVE_NO_SYMLINKS};
  UniqueFd file(static_cast<int>(syscall(SYS_openat2, directory, name.c_str(), &how, sizeof how)));
  if (file || errno != ENOSYS) return file;
  // permish runs under the filter of the enclosing sandbox, which hides that call.
  file.reset(openat(directory, name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, mode));
  if (file && name.starts_with('/') && PathOfLink(OwnLink(file.get())) != name) file.reset();
  return file;
}

std::string PathOfLink(const std::string& link) {
  std::string target = TargetOf(AT_FDCWD, link);
  if (target.empty()) Refuse(errno == ENOENT ? EBADF : errno);
  return target;
}

Place Locate(const Call& call, int start, const std::string& text, bool follow) {
  if (text.empty()) Refuse(ENOENT);
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    try {
      return Lookup(call, start).Find(text, follow);
    } catch (const PlaceChanged&) {
      continue;
    }
  }
  Refuse(EACCES);
}

mode_t TypeAt(const Place& place) {
  struct stat status {};
  fstatat(place.directory.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status.st_mode & S_IFMT;
}

UniqueFd Pin(const Place& place) {
  if (place.nameless) return RequireOpen(UniqueFd(fcntl(place.nameless.get(), F_DUPFD_CLOEXEC, 0)));
  UniqueFd file = OpenExactly(place.directory.get(), place.name, O_PATH | O_NOFOLLOW);
  if (!file && errno != ELOOP) Refuse(errno);
  if (!file || (place.followed && S_ISLNK(StatusOf(file).st_mode))) throw PlaceChanged();
  return file;
}

}  // namespace agentjail::supervisor
