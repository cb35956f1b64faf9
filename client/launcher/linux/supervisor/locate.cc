#include "client/launcher/linux/supervisor/locate.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "base/path.h"

namespace agentjail::supervisor {
namespace {

constexpr int kMaxLinksFollowed = 40;  // The kernel's own limit.

// Empty if `path` is no link. In /proc, "self" must mean the caller.
std::string TargetFor(const Call& call, const std::string& path) {
  if (path == "/proc/self") return std::to_string(call.Process());
  if (path == "/proc/thread-self") return std::to_string(call.thread());
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  return size > 0 ? std::string(target, size) : "";
}

std::string WalkLinks(const Call& call, std::string rest, bool follow) {
  std::string path = "/";
  for (int links = 0; !rest.empty();) {
    const size_t slash = rest.find('/');
    const std::string name = rest.substr(0, slash);
    rest.erase(0, slash == rest.npos ? slash : slash + 1);
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      Require(access((path + "/.").c_str(), F_OK));
      path.resize(ParentOf(path).size());
      continue;
    }
    std::string next = JoinPath(path, name);
    const bool last = rest.find_first_not_of('/') == rest.npos;
    const std::string target = last && !follow ? "" : TargetFor(call, next);
    if (target.empty()) {
      path = std::move(next);
      continue;
    }
    if (++links > kMaxLinksFollowed) Refuse(ELOOP);
    // The link of a descriptor whose file was removed holds no path.
    if (Contains("/proc", next) && target.ends_with(" (deleted)")) Refuse(ENOENT);
    if (target.starts_with('/')) path = "/";
    rest.insert(0, target + "/");
  }
  return path;
}

Place OpenPlace(std::string path) {
  UniqueFd directory = OpenExactly(AT_FDCWD, std::string(ParentOf(path)), O_PATH | O_DIRECTORY);
  if (!directory && errno != ELOOP) Refuse(errno);
  std::string name(path == "/" ? "." : BaseName(path));
  return {std::move(path), std::move(directory), std::move(name)};
}

bool EndsInLink(const Place& place) {
  struct stat status {};
  return fstatat(place.directory.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISLNK(status.st_mode);
}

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
  char target[PATH_MAX];
  const ssize_t size = readlink(link.c_str(), target, sizeof target);
  if (size == -1) Refuse(errno == ENOENT ? EBADF : errno);
  return {target, static_cast<size_t>(size)};
}

Place Locate(const Call& call, int start, const std::string& text, bool follow) {
  if (text.empty()) Refuse(ENOENT);
  std::string whole = text;
  if (!text.starts_with('/')) {
    whole.insert(
        0, PathOfLink(start == AT_FDCWD ? call.Proc("cwd") : call.DescriptorLink(start)) + "/");
    if (!whole.starts_with('/')) Refuse(ENOTDIR);
  }
  follow |= text.ends_with("/.");
  // Most paths pass no link, and then one call checks the whole way.
  Place place;
  if (whole.find("/..") == whole.npos) place = OpenPlace(NormalizePath(whole));
  if (!place.directory || (follow && EndsInLink(place))) {
    place = OpenPlace(WalkLinks(call, whole, follow));
  }
  if (!place.directory) Refuse(ELOOP);
  if (text.ends_with('/') || text.ends_with("/.")) place.name += '/';
  return place;
}

}  // namespace agentjail::supervisor
