#include "base/files.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <climits>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {

UniqueFd Open(const std::string& path, int flags, mode_t mode) {
  return UniqueFd(Check(open(path.c_str(), flags | O_CLOEXEC, mode), "open", path));
}

std::string ReadAll(int fd, size_t limit, std::string_view what) {
  std::string data;
  char buffer[16384];
  while (const ssize_t count = read(fd, buffer, sizeof buffer)) {
    if (count == -1 && errno == EINTR) continue;
    data.append(buffer, Check(count, "read", what));
    if (data.size() > limit) {
      throw UserError(std::string(what) + " is larger than the limit of " + std::to_string(limit) +
                      " bytes");
    }
  }
  return data;
}

void WriteAll(int fd, std::string_view data, std::string_view what) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count == -1 && errno == EINTR) continue;
    data.remove_prefix(Check(count, "write", what));
  }
}

std::optional<std::string> ReadFile(const std::string& path, size_t limit) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd == -1 && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  const UniqueFd file(Check(fd, "open", path));
  return ReadAll(file.get(), limit, path);
}

void WriteFileAtomically(const std::string& path, std::string_view data, mode_t mode) {
  const std::string draft = path + ".new-" + ToHex(RandomBytes(6));
  const UniqueFd file = Open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
  try {
    WriteAll(file.get(), data, path);
    Check(fchmod(file.get(), mode), "chmod", path);
    Check(fsync(file.get()), "sync", path);
    Check(rename(draft.c_str(), path.c_str()), "replace", path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

void MakeDirectories(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  if (errno != ENOENT || path.empty()) ThrowErrno("mkdir", path);
  MakeDirectories(std::string(ParentOf(path)), mode);
  if (mkdir(path.c_str(), mode) == -1 && errno != EEXIST) ThrowErrno("mkdir", path);
}

std::optional<std::string> ReadLink(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlink(path.c_str(), target, sizeof target);
  if (length == -1) return std::nullopt;
  return std::string(target, length);
}

std::string CurrentDirectory() {
  char path[PATH_MAX];
  if (getcwd(path, sizeof path) == nullptr) {
    throw UserError("the current directory is gone or its path is too long; change to another");
  }
  return path;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  Check(getentropy(bytes.data(), count), "getentropy");
  return bytes;
}

void PrintDiagnostic(std::string_view program, std::string_view message) {
  const std::string line = std::string(program) + ": " + Printable(message) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace agentjail
