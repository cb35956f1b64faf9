#include "base/directories.h"

#include <dirent.h>
#include <sys/stat.h>

#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr int kMaxRemovalDepth = 64;

// What lies too deep moves up to `top`, so that neither the stack nor the descriptors run out.
void RemoveEntry(int top, int parent, const std::string& name, int depth) {
  if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return;
  struct stat status {};
  Check(fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "examine", name);
  if (S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU) {
    Check(fchmodat(parent, name.c_str(), S_IRWXU, 0), "remove", name);
  }
  if (depth == kMaxRemovalDepth) {
    Check(renameat(parent, name.c_str(), top, ToHex(RandomBytes(8)).c_str()), "remove", name);
    return;
  }
  const UniqueFd directory(Check(openat(parent, name.c_str(), kDirectoryFlags), "remove", name));
  const int holder = depth == 0 ? directory.get() : top;
  for (auto names = NamesIn(directory.get()); !names.empty(); names = NamesIn(directory.get())) {
    for (const std::string& entry : names) RemoveEntry(holder, directory.get(), entry, depth + 1);
  }
  Check(unlinkat(parent, name.c_str(), AT_REMOVEDIR), "remove", name);
}

}  // namespace

std::vector<std::string> NamesIn(int directory) {
  UniqueFd own(Check(openat(directory, ".", kDirectoryFlags), "list a directory"));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(own.get()), closedir);
  if (!stream) ThrowErrno("list a directory");
  own.release();
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    errno = 0;
  }
  if (errno != 0 && errno != ENOENT) ThrowErrno("list a directory");
  return names;
}

void RemoveTree(const std::string& path) { RemoveEntry(-1, AT_FDCWD, path, 0); }

}  // namespace agentjail
