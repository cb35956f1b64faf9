#include "daemon/host/local_host.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include "base/files.h"
#include "daemon/host/name_index.h"

namespace agentjail {
namespace {

NodeKind KindOfMode(mode_t mode) {
  if (S_ISREG(mode)) return NodeKind::kFile;
  if (S_ISDIR(mode)) return NodeKind::kDirectory;
  if (S_ISLNK(mode)) return NodeKind::kSymlink;
  if (S_ISSOCK(mode)) return NodeKind::kSocket;
  return S_ISCHR(mode) || S_ISBLK(mode) ? NodeKind::kDevice : NodeKind::kOther;
}

}  // namespace

std::vector<DirectoryEntry> ListDirectory(const std::string& directory, size_t limit) {
  std::vector<DirectoryEntry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
  while (stream && entries.size() < limit) {
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    struct stat status {};
    status.st_mode = DTTOIF(entry->d_type);
    if (entry->d_type == DT_UNKNOWN) {
      fstatat(dirfd(stream.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
    }
    entries.push_back({std::string(name), KindOfMode(status.st_mode)});
  }
  return entries;
}

Node LocalHost::Stat(const std::string& path) const {
  struct stat status {};
  if (lstat(root_.empty() ? path.c_str() : (root_ + path).c_str(), &status) == -1) return {};
  return {KindOfMode(status.st_mode), status.st_uid, status.st_mode & 07777U};
}

std::string LocalHost::LinkTarget(const std::string& path) const {
  return ReadLink(root_ + path).value_or("");
}

std::vector<DirectoryEntry> LocalHost::List(const std::string& directory, size_t limit) const {
  return ListDirectory(root_ + directory, limit);
}

std::optional<std::string> LocalHost::Read(const std::string& path, size_t limit) const {
  const std::string whole = root_ + path;
  struct stat status {};
  if (stat(whole.c_str(), &status) == -1 || !S_ISREG(status.st_mode)) return std::nullopt;
  try {
    return ReadFile(whole, limit);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

NameMatches LocalHost::Find(const NameSearch& search) const {
  return names_ != nullptr ? names_->Find(search) : NameMatches{};
}

Node RememberingHost::Stat(const std::string& path) const {
  const auto [known, fresh] = nodes_.try_emplace(path);
  if (fresh) known->second = host_.Stat(path);
  return known->second;
}

std::vector<DirectoryEntry> RememberingHost::List(const std::string& directory,
                                                  size_t limit) const {
  const auto known = listings_.find(directory);
  if (known != listings_.end() && known->second.size() <= limit) return known->second;
  std::vector<DirectoryEntry> entries = host_.List(directory, limit);
  if (entries.size() < limit) listings_[directory] = entries;
  return entries;
}

}  // namespace agentjail
