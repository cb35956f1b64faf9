#include "base/state.h"

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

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

std::string ProgramDirectory() {
  const auto program = ReadLink("/proc/self/exe");
  if (!program) ThrowErrno("readlink", "/proc/self/exe");
  return std::string(ParentOf(*program));
}

bool InsideSandbox() { return access(kInsideSocket, F_OK) == 0; }

}  // namespace agentjail
