#include "daemon/sessions/clone_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <algorithm>

#include "base/error.h"

namespace agentjail::sessions {
namespace {

// copy_file_range shares blocks where it can, but does not cross between file systems.
void CopyRange(int from, int to, off_t start, off_t end, const std::string& name) {
  while (start < end) {
    off_t place = start;
    ssize_t count = copy_file_range(from, &start, to, &place, end - start, 0);
    if (count == -1 && errno != ENOSPC && errno != EDQUOT) {
      Check(lseek(to, start, SEEK_SET), "copy", name);
      count = sendfile(to, from, &start, end - start);
    }
    if (Check(count, "copy", name) == 0) return;
  }
}

}  // namespace

UniqueFd CloneFile(int from, const struct stat& status, int directory, const std::string& name) {
  UniqueFd to(Check(openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                    "create", name));
  if (status.st_size == 0 || ioctl(to.get(), FICLONE, from) == 0) return to;
  if (status.st_blocks * 512 >= status.st_size) {
    CopyRange(from, to.get(), 0, status.st_size, name);
    return to;
  }
  for (off_t start = lseek(from, 0, SEEK_DATA); start != -1 && start < status.st_size;) {
    const off_t end = std::min(Check(lseek(from, start, SEEK_HOLE), "copy", name), status.st_size);
    CopyRange(from, to.get(), start, end, name);
    start = lseek(from, end, SEEK_DATA);
  }
  Check(ftruncate(to.get(), status.st_size), "copy", name);
  return to;
}

}  // namespace agentjail::sessions
