#include "daemon/sessions/tree.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail::sessions {
namespace {

constexpr size_t kMaxTreePath = 4096;

// A system call would end the name at a NUL, perhaps after two dots.
bool IsEntryName(std::string_view name) { return name != ".." && name.find('\0') == name.npos; }

}  // namespace

std::string Beneath(std::string_view directory, std::string_view name) {
  return std::string(directory).append(directory.empty() || name.empty() ? "" : "/").append(name);
}

std::string DirectoryOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == path.npos ? 0 : slash));
}

std::string NameOf(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

bool IsWithin(std::string_view directory, std::string_view path) {
  return directory.empty() || (path.starts_with(directory) &&
                               (path.size() == directory.size() || path[directory.size()] == '/'));
}

std::string Within(const std::string& directory, const std::string& path) {
  return directory.empty() ? path : path.substr(std::min(path.size(), directory.size() + 1));
}

uint64_t StampOf(const struct stat& status) {
  const timespec modified = ModificationTime(status);
  const timespec changed = ChangeTime(status);
  uint64_t stamp = status.st_ino;
  for (const int64_t part : std::initializer_list<int64_t>{
           status.st_size, modified.tv_sec, modified.tv_nsec, changed.tv_sec, changed.tv_nsec}) {
    stamp *= 0x9e3779b97f4a7c15;
    stamp = (stamp ^ (stamp >> 32)) + static_cast<uint64_t>(part);
  }
  return stamp;
}

Tree::Tree(const std::string& root) : root_(Open(root, O_RDONLY | O_DIRECTORY)) {}

int Tree::Directory(std::string_view path) {
  if (path.empty()) return root_.get();
  if (!last_ || !IsWithin(last_path_, path)) {
    last_.reset();
    last_path_.clear();
  }
  for (const std::string_view name : Split(path.substr(last_path_.size()), '/')) {
    if (name.empty()) continue;
    errno = IsEntryName(name) ? ENAMETOOLONG : ENOENT;
    if (!IsEntryName(name) || path.size() > kMaxTreePath) return -1;
    const int next =
        openat(last_ ? last_.get() : root_.get(), std::string(name).c_str(), kDirectoryFlags);
    if (next == -1) {
      // Running out of descriptors or a failing disk must not pass for an absent file.
      if (errno == EMFILE || errno == ENFILE || errno == EIO) ThrowErrno("open", path);
      return -1;
    }
    last_.reset(next);
    last_path_ = Beneath(last_path_, name);
  }
  return last_.get();
}

std::optional<struct stat> Tree::Stat(std::string_view path) {
  if (!IsEntryName(NameOf(path))) return std::nullopt;
  const int parent = Directory(DirectoryOf(path));
  struct stat status {};
  if (parent == -1 || fstatat(parent, NameOf(path).c_str(), &status, AT_SYMLINK_NOFOLLOW) == -1) {
    return std::nullopt;
  }
  return status;
}

std::optional<Tree::Content> Tree::Read(std::string_view path, size_t limit) {
  const std::optional<struct stat> found = Stat(path);
  if (!found) return std::nullopt;
  const int parent = Directory(DirectoryOf(path));
  Content content{.status = *found};
  if (S_ISLNK(found->st_mode)) {
    char target[PATH_MAX];
    const ssize_t length = readlinkat(parent, NameOf(path).c_str(), target, sizeof target);
    if (length == -1) return std::nullopt;
    content.bytes.assign(target, length);
    return content;
  }
  if (!S_ISREG(found->st_mode) || static_cast<size_t>(found->st_size) > limit) return std::nullopt;
  const UniqueFd file(openat(parent, NameOf(path).c_str(),
                             O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) return std::nullopt;
  content.bytes.resize(found->st_size);
  size_t filled = 0;
  while (filled < content.bytes.size()) {
    const ssize_t count = read(file.get(), &content.bytes[filled], content.bytes.size() - filled);
    if (Check(count, "read", path) == 0) break;
    filled += count;
  }
  content.bytes.resize(filled);
  Check(fstat(file.get(), &content.status), "examine", path);  // A change meanwhile shows in this.
  if (!S_ISREG(content.status.st_mode)) return std::nullopt;
  return content;
}

std::string Tree::Text(std::string_view path, size_t limit) {
  std::optional<Content> content = Read(path, limit);
  return content && S_ISREG(content->status.st_mode) ? std::move(content->bytes) : "";
}

std::vector<std::string> Tree::Walk(const std::string& directory, const Visitor& visit) {
  std::vector<std::string> closed;
  for (std::vector<std::string> waiting = {directory}; !waiting.empty();) {
    const std::string current = std::move(waiting.back());
    waiting.pop_back();
    const int handle = Directory(current);
    if (handle == -1 || faccessat(handle, ".", R_OK | X_OK, 0) == -1) {
      closed.push_back(current);
      continue;
    }
    for (const std::string& name : NamesIn(handle)) {
      std::string path = Beneath(current, name);
      const std::optional<struct stat> status = Stat(path);
      if (status && visit(path, *status) && S_ISDIR(status->st_mode)) {
        waiting.push_back(std::move(path));
      }
    }
  }
  return closed;
}

}  // namespace agentjail::sessions
