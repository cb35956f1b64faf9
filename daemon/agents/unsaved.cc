#include "daemon/agents/unsaved.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/agents/state_files.h"
#include "daemon/host/local_host.h"

namespace agentjail::agents {
namespace {

constexpr char kUnsavedFolder[] = "unsaved";
constexpr char kNoticeEnding[] = ".notice";
constexpr int kMaxVersions = 20;  // The last is replaced by any later one.
constexpr size_t kMaxNotices = 20;

}  // namespace

UnsavedFiles::UnsavedFiles(std::string_view scratch_directory, const std::string& sandbox)
    : directory_(JoinPath(JoinPath(ParentOf(ParentOf(scratch_directory)), kUnsavedFolder),
                          BaseName(sandbox))) {}

std::string UnsavedFiles::NumberedPath(const std::string& name, int number) const {
  std::string path = JoinPath(directory_, name);
  MakeDirectories(std::string(ParentOf(path)));
  return number == 1 ? path : path + "." + std::to_string(number);
}

std::string UnsavedFiles::KeepText(const std::string& name, std::string_view text) const {
  for (int number = 1;; ++number) {
    std::string path = NumberedPath(name, number);
    const FileText kept = ReadRegularFile(path, kMaxSettingsBytes);
    if (kept == text) return path;
    if (kept && number < kMaxVersions) continue;
    WriteFileAtomically(path, text);
    return path;
  }
}

// A rename needs no room on a full disk.
std::string UnsavedFiles::KeepEntry(const std::string& name, const std::string& path) const {
  const FileText text = ReadRegularFile(path, kMaxCopiedBytes);
  for (int number = 1;; ++number) {
    std::string kept = NumberedPath(name, number);
    if (text && text == ReadRegularFile(kept, kMaxCopiedBytes)) return kept;
    if (RenameIfAbsent(path, kept) == 0) return kept;
    if (errno != EEXIST) ThrowErrno("keep", path);
  }
}

void UnsavedFiles::LeaveNotice(const std::string& notice) const {
  const std::string path = directory_ + kNoticeEnding;
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_APPEND, 0600).get(), Printable(notice) + "\n", path);
}

std::vector<std::string> TakeUnsavedNotices(const std::string& state_directory) {
  const std::string directory = JoinPath(state_directory, kUnsavedFolder);
  std::vector<std::string> notices;
  for (const DirectoryEntry& entry : ListDirectory(directory, 100000)) {
    if (!entry.name.ends_with(kNoticeEnding)) continue;
    const std::string path = JoinPath(directory, entry.name);
    const std::string text = ReadRegularFile(path, kMaxCopiedBytes).value_or("");
    if (unlink(path.c_str()) == -1) continue;  // Another launch tells it.
    for (const std::string_view line : Split(text, '\n')) {
      if (!line.empty()) notices.emplace_back(line);
    }
  }
  if (notices.size() > kMaxNotices) {
    notices.resize(kMaxNotices);
    notices.push_back("more files were not saved; see " + directory);
  }
  return notices;
}

}  // namespace agentjail::agents
