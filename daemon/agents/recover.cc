#include "daemon/agents/recover.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/json_text.h"
#include "base/path.h"
#include "daemon/agents/placeholder.h"
#include "daemon/agents/write_back.h"
#include "daemon/host/local_host.h"
#include "daemon/host/name_index.h"

namespace agentjail {
namespace agents {
namespace {

// Longer than any lock on a write takes to go stale.
constexpr auto kBackgroundPatience = std::chrono::seconds(60);
constexpr auto kBackgroundRetry = std::chrono::milliseconds(100);

std::mutex recovery_mutex;

// Without a record, nothing says where the real files are. So what changed is only kept.
void KeepChangedFiles(const std::string& scratch) {
  const UnsavedFiles unsaved(scratch, std::string(BaseName(scratch)));
  const std::string home = JoinPath(scratch, kCopyHome);
  std::vector<std::string> directories = {JoinPath(scratch, "agent-project"), home};
  for (const DirectoryEntry& entry : ListDirectory(home, SIZE_MAX)) {
    if (entry.kind == NodeKind::kDirectory) directories.push_back(JoinPath(home, entry.name));
  }
  std::string kept;
  for (const std::string& directory : directories) {
    for (const auto& [name, kind] : ListDirectory(directory, SIZE_MAX)) {
      const std::string path = JoinPath(directory, name);
      const bool is_folder = kind == NodeKind::kDirectory && directory != home;
      if ((!is_folder && kind != NodeKind::kFile) || std::filesystem::is_empty(path)) continue;
      const std::string base = JoinPath(JoinPath(scratch, kBaseFolder), name);
      const FileText saved = ReadRegularFile(base, kMaxSettingsBytes);
      if (saved && saved == ReadRegularFile(path, kMaxSettingsBytes)) continue;
      kept = ParentOf(unsaved.KeepEntry(name, path));
    }
  }
  if (kept.empty()) return;
  unsaved.LeaveNotice("a sandbox ended before its agent's files were saved. They are kept in " +
                      kept + "; if the agent asks you to log in, copy its login back from there");
}

bool Recover(const std::string& scratch, AuditSink* audit, WriteBack::Ending ending) {
  const std::lock_guard lock(recovery_mutex);
  const std::optional<StateRecord> record = ReadStateRecord(scratch);
  if (!record) {
    KeepChangedFiles(scratch);
    return true;
  }
  NameIndex names;
  const LocalHost host(names);
  if (!WriteBack(*record, scratch, host, audit).Finish(ending)) return false;
  for (const PlaceholderPath& made : record->placeholders) Placeholder(made).Leave();
  // The copies go first, so that a second call finds nothing to judge.
  std::error_code ignored;
  for (const SettingsCopy& settings : record->settings) {
    std::filesystem::remove(JoinPath(scratch, settings.copy), ignored);
  }
  std::filesystem::remove_all(JoinPath(scratch, kCopyHome), ignored);
  std::filesystem::remove(JoinPath(scratch, kRecordFile), ignored);
  return true;
}

// It may outlive the daemon's parts, so it uses none. What it leaves, a later daemon recovers.
void RecoverPatiently(const std::string& directory) try {
  const auto deadline = std::chrono::steady_clock::now() + kBackgroundPatience;
  for (bool is_last = false; !is_last;) {
    std::this_thread::sleep_for(kBackgroundRetry);
    is_last = std::chrono::steady_clock::now() > deadline;
    using enum WriteBack::Ending;
    if (!Recover(directory, nullptr, is_last ? kNoWait : kCrash)) continue;
    std::filesystem::remove_all(directory);
    return;
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

bool SaveInBackground(const std::string& scratch_directory) {
  const std::string moved = scratch_directory + "-saving";
  if (mkdir(moved.c_str(), 0700) == -1) return false;
  const std::lock_guard lock(recovery_mutex);
  for (const DirectoryEntry& entry : ListDirectory(scratch_directory, SIZE_MAX)) {
    if (!entry.name.starts_with(kScratchPrefix)) continue;
    rename(JoinPath(scratch_directory, entry.name).c_str(), JoinPath(moved, entry.name).c_str());
  }
  std::thread(RecoverPatiently, moved).detach();
  return true;
}

}  // namespace agents

bool RecoverAgentState(const std::string& scratch_directory, AuditSink& audit) {
  try {
    return agents::Recover(scratch_directory, &audit, agents::WriteBack::Ending::kCrash);
  } catch (const std::exception& error) {
    spdlog::warn("{} is left for later: {}", scratch_directory, error.what());
    return false;
  }
}

}  // namespace agentjail
