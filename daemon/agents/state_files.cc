#include "daemon/agents/state_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail::agents {

FileText ReadRegularFile(const std::string& path, size_t limit) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file && errno != ENOENT && errno != ELOOP && errno != ENXIO) ThrowErrno("open", path);
  struct stat status {};
  if (!file || fstat(file.get(), &status) == -1 || !S_ISREG(status.st_mode) ||
      static_cast<size_t>(status.st_size) > limit) {
    return std::nullopt;
  }
  return ReadAll(file.get(), limit, path);
}

void WriteNewFile(const std::string& path, std::string_view text, mode_t mode) {
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_EXCL, mode).get(), text, path);
}

// The daemon may die between the two steps, and the next one reads the file.
void ReplaceOwnFile(const std::string& path, std::string_view text) {
  const std::string draft = path + ".new-draft";
  unlink(draft.c_str());
  WriteNewFile(draft, text);
  Check(rename(draft.c_str(), path.c_str()), "replace", path);
}

void WriteCopy(const std::string& path, std::string_view text, const std::string& original) {
  const UniqueFd file = Open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  WriteAll(file.get(), text, path);
  struct stat status {};
  if (lstat(original.c_str(), &status) == -1 || !S_ISREG(status.st_mode)) return;
  const timespec times[] = {ModificationTime(status), ModificationTime(status)};
  Check(fchmod(file.get(), status.st_mode & 0777), "chmod", path);
  Check(futimens(file.get(), times), "set the time of", path);
}

bool ReplaceIfUnchanged(const std::string& path, const FileText& expected, std::string_view text) {
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  const std::string draft = path + ".new-" + ToHex(RandomBytes(6));
  const UniqueFd file = Open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
  try {
    WriteAll(file.get(), text, path);
    if (exists) Check(fchmod(file.get(), status.st_mode & 0777), "chmod", path);
    Check(fsync(file.get()), "sync", path);
    // Last, since the sync is slow and not every agent takes a lock.
    if (ReadRegularFile(path, kMaxSettingsBytes) == expected) {
      Check(rename(draft.c_str(), path.c_str()), "replace", path);
      return true;
    }
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  unlink(draft.c_str());
  return false;
}

PathWithoutLinks::PathWithoutLinks(const std::string& canonical)
    : directory_(OpenWithoutLinks(AT_FDCWD, std::string(ParentOf(canonical)))),
      path_(JoinPath(PathThrough(directory_.get()), BaseName(canonical))) {}

}  // namespace agentjail::agents
