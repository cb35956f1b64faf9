#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/sandbox/companion.h"
#include "policy/agents/state.h"

namespace agentjail::agents {

// Files that are larger are shared with the sandbox rather than copied.
inline constexpr size_t kMaxCopiedBytes = size_t{1} << 20;

// A settings file that the sandbox has its own copy of.
struct SettingsCopy {
  SettingsFile file;
  std::string real;
  std::string copy;
  std::string base;  // The copy as it was last merged.
};

// Carries what a sandbox changes in its copies of the agent's files over to the real ones. The
// copies are the sandbox's to tamper with, so no link among them is followed. A failure is
// recorded in the audit, never thrown.
class WriteBack {
 public:
  WriteBack(const Preparation& preparation, const Profile& profile);

  const std::string& real_directory() const { return real_; }
  const std::string& copy_directory() const { return copy_; }
  const std::string& base_directory() const { return base_; }
  const StateLayout& layout() const { return layout_; }

  void AddSettings(SettingsCopy settings);

  // An entry that is the real one, or ours, and so needs no saving.
  void AddShown(const std::string& name) { shown_.insert(name); }

  // Keeps a descriptor for as long as the sandbox lives.
  void Hold(UniqueFd descriptor) { held_.push_back(std::move(descriptor)); }

  std::set<std::string> WatchedDirectories() const;

  // `name` changed in one of the watched directories.
  void Save(const std::string& name);
  void SaveAll();

  // Once the sandbox is gone: also removals, new directories and databases.
  void Finish();

 private:
  void SaveSettings(const SettingsCopy& settings);
  void SaveState(const std::string& name);
  void SaveLast(const std::string& name);
  void Report(const std::string& path, const std::string& reason,
              std::map<std::string, std::string> details = {});

  const Host& host_;
  AuditSink& audit_;
  std::string session_;
  std::vector<std::string> projects_;
  std::string real_;
  std::string copy_;
  std::string base_;  // Each copy as it was last saved.
  StateLayout layout_;
  std::vector<SettingsCopy> settings_;
  std::set<std::string> shown_;
  std::set<std::string> moved_;
  std::set<std::string> reported_;
  std::vector<UniqueFd> held_;
};

// Whether this preparation is the one that makes the sandbox's files.
bool MakesFiles(const Preparation& preparation);

// For files of our own, which need not survive a power cut.
void WriteNewFile(const std::string& path, std::string_view text, mode_t mode = 0600);

// Nothing unless `path` itself is a regular file of at most `limit` bytes.
std::optional<std::string> ReadRegularFile(const std::string& path, size_t limit);

}  // namespace agentjail::agents
