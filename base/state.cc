#include "base/state.h"

#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"

namespace agentjail {

std::string_view Version() { return AGENTJAIL_VERSION; }

std::string HomeDirectory() {
  const char* home = std::getenv("HOME");
  if (home == nullptr || home[0] != '/') {
    throw UserError("HOME is not set to an absolute path; set it to your home directory");
  }
  return NormalizePath(home);
}

std::string StateDirectory(std::string_view home) { return JoinPath(home, ".agentjail"); }

void EnsureStateDirectory(const std::string& path) {
  const auto refuse = [&](std::string_view cause, std::string_view remedy) {
    throw UserError("cannot use the state directory " + path + ": " + std::string(cause) + "; " +
                    std::string(remedy));
  };
  if (mkdir(path.c_str(), 0700) == -1 && errno != EEXIST) {
    refuse(std::strerror(errno), "set HOME to a directory that you can write");
  }
  struct stat status {};
  if (stat(path.c_str(), &status) == -1 || !S_ISDIR(status.st_mode)) {
    refuse("it is not a directory", "move it aside");
  }
  if (status.st_uid != geteuid()) {
    refuse("it belongs to another user", "change its owner, or set HOME to your own home");
  }
  if (access(path.c_str(), R_OK | W_OK | X_OK) == -1) {
    refuse(std::strerror(errno), "make it writable (chmod 700)");
  }
  if ((status.st_mode & 077) != 0) Check(chmod(path.c_str(), 0700), "chmod", path);
}

std::string ProgramDirectory() { return std::string(ParentOf(ProgramPath())); }

bool InsideSandbox() { return access(kInsideSocket, F_OK) == 0 || IsConfinedInPlace(); }

// On Linux a mount or the supervisor leads there.
std::string InsidePath(std::string_view path) {
  const char* moved = std::getenv("AGENTJAIL_INSIDE");
  if (ThisSystem() == System::kLinux || moved == nullptr) return std::string(path);
  return JoinPath(moved, BaseName(path));
}

}  // namespace agentjail
