#include "daemon/files/quarantine.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {

std::string Quarantine(const std::string& path, const std::string& quarantine) {
  const UniqueFd parent = OpenWithoutLinks(AT_FDCWD, std::string(ParentOf(path)));
  const std::string name(BaseName(path));
  const std::string new_name = name + ".quarantined-" + ToHex(RandomBytes(4));

  // The sandbox may have made the directory read-only to keep its file there.
  struct stat status {};
  if (fstat(parent.get(), &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU) {
    chmod(PathThrough(parent.get()).c_str(), status.st_mode | S_IRWXU);
  }
  MakeDirectories(quarantine);
  std::string moved = JoinPath(quarantine, new_name);
  if (renameat(parent.get(), name.c_str(), AT_FDCWD, moved.c_str()) == 0) return moved;
  if (errno == ENOENT) return "";
  Check(renameat(parent.get(), name.c_str(), parent.get(), new_name.c_str()), "quarantine", path);
  return JoinPath(ParentOf(path), new_name);
}

}  // namespace agentjail
