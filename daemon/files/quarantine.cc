#include "daemon/files/quarantine.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr int kMoveAttempts = 100;

// As renameat. The sandbox may make the directory read-only, at any moment, to keep its file there.
int MoveOut(int parent, const std::string& name, int to_directory, const std::string& to) {
  for (int attempt = 1;; ++attempt) {
    const int result = renameat(parent, name.c_str(), to_directory, to.c_str());
    if (result == 0 || errno != EACCES || attempt == kMoveAttempts) return result;
    struct stat status {};
    if (fstat(parent, &status) == 0) chmod(PathThrough(parent).c_str(), status.st_mode | S_IRWXU);
  }
}

}  // namespace

std::string Quarantine(const std::string& path, const std::string& quarantine) {
  const UniqueFd parent = OpenWithoutLinks(AT_FDCWD, std::string(ParentOf(path)));
  const std::string name(BaseName(path));
  const std::string new_name = name + ".quarantined-" + ToHex(RandomBytes(4));

  MakeDirectories(quarantine);
  std::string moved = JoinPath(quarantine, new_name);
  if (MoveOut(parent.get(), name, AT_FDCWD, moved) == 0) return moved;
  if (errno == ENOENT) return "";
  Check(MoveOut(parent.get(), name, parent.get(), new_name), "quarantine", path);
  return JoinPath(ParentOf(path), new_name);
}

}  // namespace agentjail
