#include "daemon/agents/write_back.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/audit/audit_sink.h"
#include "policy/agents/merge.h"

namespace agentjail::agents {
namespace {

constexpr size_t kMaxSavedEntries = 10000;
constexpr size_t kMaxReports = 100;
constexpr size_t kMaxKeysInReport = 20;

// Two sandboxes may save the same real file.
std::mutex real_files_mutex;

// The daemon may die between the two steps, and the next one reads the file.
void ReplaceOwnFile(const std::string& path, std::string_view text) {
  const std::string draft = path + ".new-draft";
  unlink(draft.c_str());
  WriteNewFile(draft, text);
  Check(rename(draft.c_str(), path.c_str()), "replace", path);
}

void ReplaceRealFile(const std::string& path, std::string_view text) {
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  WriteFileAtomically(path, text, exists ? status.st_mode & 0777 : 0600);
}

// What the real directory has gained meanwhile stays.
void MoveOut(const std::string& from, const std::string& to) {
  namespace fs = std::filesystem;
  if (RenameIfAbsent(from, to) == 0) return;
  if (fs::is_symlink(to)) return;
  fs::copy(from, to,
           fs::copy_options::recursive | fs::copy_options::skip_existing |
               fs::copy_options::skip_symlinks);
}

// Across file systems the move is a copy, and the old file must outlast one that fails.
void MoveOver(const std::string& from, const std::string& to) {
  const std::string draft = to + ".new-draft";
  unlink(draft.c_str());
  MoveOut(from, draft);
  Check(rename(draft.c_str(), to.c_str()), "replace", to);
}

}  // namespace

WriteBack::WriteBack(const Preparation& preparation, const Profile& profile)
    : host_(preparation.host),
      audit_(preparation.audit),
      session_(preparation.spec.id),
      projects_{preparation.spec.project, preparation.spec.directory},
      real_(ResolvePath(host_, StatePath(profile, preparation.spec)).path),
      copy_(JoinPath(JoinPath(preparation.scratch_directory, "agent-home"), profile.state_name)),
      base_(JoinPath(preparation.scratch_directory, "agent-base")),
      layout_(profile, host_, real_) {}

void WriteBack::AddSettings(SettingsCopy settings) {
  if (ParentOf(settings.copy) == copy_) shown_.emplace(BaseName(settings.copy));
  settings_.push_back(std::move(settings));
}

std::set<std::string> WriteBack::WatchedDirectories() const {
  std::set<std::string> directories = {real_, copy_};
  for (const SettingsCopy& settings : settings_) directories.emplace(ParentOf(settings.copy));
  return directories;
}

void WriteBack::Save(const std::string& name) try {
  const std::lock_guard lock(real_files_mutex);
  for (const SettingsCopy& settings : settings_) {
    if (BaseName(settings.copy) == name) SaveSettings(settings);
  }
  if (!shown_.contains(name)) SaveState(name);
} catch (const std::exception& error) {
  Report(name, std::string("The agent's change was not saved: ") + error.what());
}

void WriteBack::SaveAll() {
  std::set<std::string> names;
  for (const SettingsCopy& settings : settings_) names.emplace(BaseName(settings.copy));
  for (DirectoryEntry& entry : host_.List(copy_, kMaxSavedEntries)) names.insert(entry.name);
  for (const std::string& name : names) Save(name);
}

void WriteBack::Finish() {
  SaveAll();
  // If our own directory was deleted, that was not the agent logging out.
  if (host_.Stat(copy_).kind != NodeKind::kDirectory) return;
  std::set<std::string> names;
  for (const std::string& directory : {copy_, base_}) {
    for (DirectoryEntry& entry : host_.List(directory, kMaxSavedEntries)) names.insert(entry.name);
  }
  const std::lock_guard lock(real_files_mutex);
  for (const std::string& name : names) {
    try {
      if (!shown_.contains(name)) SaveLast(name);
    } catch (const std::exception& error) {
      Report(name, std::string("The agent's change was not saved: ") + error.what());
    }
  }
}

void WriteBack::SaveSettings(const SettingsCopy& settings) {
  const auto copy = ReadRegularFile(settings.copy, kMaxSettingsBytes);
  const std::string base = ReadRegularFile(settings.base, kMaxSettingsBytes).value_or("");
  // A file that is rewritten in place is empty, then incomplete, on the way.
  if (!copy || copy->empty() || *copy == base) return;
  const std::string real = ReadRegularFile(settings.real, kMaxSettingsBytes).value_or("");
  Merge merge = MergeSettings(settings.file, {base, *copy, real}, projects_);
  if (merge.text != real) ReplaceRealFile(settings.real, merge.text);
  ReplaceOwnFile(settings.base, *copy);
  if (merge.held.empty()) return;

  std::vector<std::string> keys;
  std::map<std::string, std::string> details;
  for (const auto& [key, value] : merge.held) {
    if (keys.size() == kMaxKeysInReport) break;
    keys.push_back(key.substr(0, 200));
    details["held." + keys.back()] = value.substr(0, 1000);
  }
  std::error_code ignored;
  Report(std::filesystem::weakly_canonical(settings.real, ignored),
         "Not saved, since such keys can run commands or widen access outside the sandbox: " +
             Join(keys, ", ") + ". To keep the change, make it outside.",
         std::move(details));
}

// Both ways, since another session may renew the login.
void WriteBack::SaveState(const std::string& name) {
  const std::string real_path = JoinPath(real_, name);
  const std::string copy_path = JoinPath(copy_, name);
  const std::string base_path = JoinPath(base_, name);
  const Node node = host_.Stat(copy_path);
  const Node real_node = host_.Stat(real_path);
  const Role role = layout_.RoleOf(name, node);
  if (role == Role::kTrigger && node.kind == NodeKind::kFile && !layout_.IsRoutine(name)) {
    Report(real_path, "Not saved, since the agent may run it later, outside the sandbox.");
  }
  if (role != Role::kState || layout_.RoleOf(name, real_node) != Role::kState) return;
  if (real_node.kind != NodeKind::kFile && real_node.kind != NodeKind::kAbsent) return;

  const auto copy = ReadRegularFile(copy_path, kMaxCopiedBytes);
  const auto base = ReadRegularFile(base_path, kMaxCopiedBytes);
  const auto real = ReadRegularFile(real_path, kMaxCopiedBytes);
  if (copy && copy != base) {
    if (copy != real) ReplaceRealFile(real_path, *copy);
    ReplaceOwnFile(base_path, *copy);
  } else if (real && real != base && copy == base && (copy || node.kind == NodeKind::kAbsent)) {
    WriteFileAtomically(copy_path, *real);
    ReplaceOwnFile(base_path, *real);
  }
}

void WriteBack::SaveLast(const std::string& name) {
  const std::string real_path = JoinPath(real_, name);
  const std::string copy_path = JoinPath(copy_, name);
  const Node node = host_.Stat(copy_path);
  const Role role = layout_.RoleOf(name, node);
  const auto is_routine = [&](const DirectoryEntry& entry) {
    return layout_.IsRoutine(JoinPath(name, entry.name));
  };
  if (role == Role::kTrigger && node.kind == NodeKind::kDirectory &&
      !std::ranges::all_of(host_.List(copy_path, kMaxSavedEntries), is_routine)) {
    Report(real_path, "Not saved, since the agent may run it later, outside the sandbox.");
  }
  if (role == Role::kDatabase && node.kind == NodeKind::kFile) {
    // A log belongs to one database, which sorts just before it and has left by now, or never will.
    const std::string database = name.substr(0, name.size() - 4);
    const bool is_log = name.ends_with("-wal") || name.ends_with("-shm");
    if (is_log && !moved_.contains(database)) return;
    if (host_.Stat(real_path).kind != NodeKind::kAbsent) return;
    MoveOut(copy_path, real_path);
    moved_.insert(name);
  }
  if (role != Role::kState) return;

  const auto base = ReadRegularFile(JoinPath(base_, name), kMaxCopiedBytes);
  const bool real_is_unchanged = base && base == ReadRegularFile(real_path, kMaxCopiedBytes);
  const bool has_outgrown =
      node.kind == NodeKind::kFile && !ReadRegularFile(copy_path, kMaxCopiedBytes);
  if (real_is_unchanged && node.kind == NodeKind::kAbsent) {
    Check(unlink(real_path.c_str()), "remove", real_path);
  } else if (real_is_unchanged && has_outgrown) {
    MoveOver(copy_path, real_path);
  } else if (node.kind == NodeKind::kDirectory || has_outgrown) {
    MoveOut(copy_path, real_path);
  }
}

void WriteBack::Report(const std::string& path, const std::string& reason,
                       std::map<std::string, std::string> details) {
  if (reported_.size() >= kMaxReports || !reported_.insert(path + reason).second) return;
  const bool is_last = reported_.size() == kMaxReports;
  audit_.RecordSoon({.session = session_,
                     .kind = "file",
                     .verdict = "deny",
                     .rule = std::string(RuleId({.path_class = PathClass::kAgentSettings})),
                     .subject = JoinPath(real_, path),
                     .reason = reason + (is_last ? " Further such changes are not recorded." : ""),
                     .details = std::move(details)});
}

bool MakesFiles(const Preparation& preparation) {
  return !preparation.describe_only && !preparation.resumed;
}

void WriteNewFile(const std::string& path, std::string_view text, mode_t mode) {
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_EXCL, mode).get(), text, path);
}

std::optional<std::string> ReadRegularFile(const std::string& path, size_t limit) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file && errno != ENOENT && errno != ELOOP && errno != ENXIO) ThrowErrno("open", path);
  struct stat status {};
  if (!file || fstat(file.get(), &status) == -1 || !S_ISREG(status.st_mode) ||
      static_cast<size_t>(status.st_size) > limit) {
    return std::nullopt;
  }
  return ReadAll(file.get(), limit, path);
}

}  // namespace agentjail::agents
