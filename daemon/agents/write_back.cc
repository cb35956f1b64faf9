#include "daemon/agents/write_back.h"

#include <fcntl.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/audit/audit_sink.h"
#include "policy/agents/merge_state.h"

namespace agentjail::agents {
namespace {

constexpr size_t kMaxReports = 100;
constexpr size_t kMaxKeysInReport = 20;

// Two sandboxes may save the same real file. This guards each WriteBack's members too.
std::mutex real_files_mutex;

}  // namespace

WriteBack::WriteBack(StateRecord record, std::string scratch_directory, const Host& host,
                     AuditSink* audit)
    : record_(std::move(record)),
      scratch_(std::move(scratch_directory)),
      copy_(JoinPath(JoinPath(scratch_, kCopyHome), record_.profile->state_name)),
      base_(JoinPath(scratch_, kBaseFolder)),
      host_(host),
      audit_(audit),
      layout_(*record_.profile, host_, record_.real),
      unsaved_(scratch_, record_.sandbox) {
  for (const AgentLock& lock : LocksOf(record_.profile->name)) {
    SharedLock::Paths paths{JoinPath(record_.real, lock.name), JoinPath(copy_, lock.name),
                            JoinPath(scratch_, "agent-holds-" + std::string(lock.name))};
    for (const SettingsCopy& settings : record_.settings) {
      if (settings.file.name != lock.file) continue;
      paths.inside = JoinPath(ParentOf(JoinPath(scratch_, settings.copy)), lock.name);
      if (lock.file == record_.profile->home_settings.name) paths.real = record_.home_settings_lock;
    }
    locks_.emplace_back(lock, std::move(paths));
  }
}

std::set<std::string> WriteBack::WatchedDirectories() const {
  std::set<std::string> directories = {record_.real, copy_};
  for (const SettingsCopy& settings : record_.settings) {
    directories.emplace(ParentOf(JoinPath(scratch_, settings.copy)));
    if (settings.file.name == record_.profile->local_settings.name) {
      directories.emplace(ParentOf(settings.real));
    }
  }
  for (const auto& [name, target] : record_.linked_logins) directories.emplace(ParentOf(target));
  for (const SharedLock& lock : locks_) directories.emplace(ParentOf(lock.real_path()));
  return directories;
}

std::set<std::string> WriteBack::AllNames() const {
  std::set<std::string> names;
  for (const SettingsCopy& settings : record_.settings) names.emplace(settings.file.name);
  for (const std::string& directory : {copy_, base_}) {
    for (DirectoryEntry& entry : host_.List(directory, kMaxSavedEntries)) names.insert(entry.name);
  }
  return names;
}

std::string WriteBack::RealPathOf(const std::string& name) const {
  const std::string path = JoinPath(record_.real, name);
  const auto linked = record_.linked_logins.find(name);
  const bool is_linked =
      linked != record_.linked_logins.end() && host_.Stat(path).kind == NodeKind::kSymlink;
  return is_linked ? linked->second : path;
}

bool WriteBack::Save(std::set<std::string> names) {
  const std::lock_guard lock(real_files_mutex);
  return Round(std::move(names));
}

bool WriteBack::SaveAll() { return Save(AllNames()); }

bool WriteBack::Round(std::set<std::string> names) {
  names.merge(std::exchange(waiting_, {}));
  names.erase("");
  for (const std::string_view name : LoginsOf(record_.profile->name)) names.emplace(name);
  for (SharedLock& lock : locks_) {
    lock.Begin(/*sandbox_lives=*/!ending_);
    // The news that the file changed may come after the news that its lock is free.
    const std::string file(lock.lock().file);
    if (lock.was_held() || !record_.shown.contains(file)) names.insert(file);
  }
  for (const std::string& name : names) {
    if (!SaveFile(name)) waiting_.insert(name);
  }
  bool is_settled = waiting_.empty();
  for (SharedLock& lock : locks_) {
    const bool renews = lock.lock().kind == AgentLock::Kind::kRenewal;
    lock.End(/*keep_holding=*/renews && waiting_.contains(std::string(lock.lock().file)));
    if (renews && !lock.IsHeldInside()) login_outdated_ = false;
    if (lock.is_contested()) is_settled = false;
  }
  return is_settled;
}

bool WriteBack::MustDelayRenewal() {
  const std::unique_lock guard(real_files_mutex, std::try_to_lock);
  if (!guard) return true;
  if (ending_) return false;
  Round({});
  for (const SharedLock& lock : locks_) {
    if (lock.lock().kind != AgentLock::Kind::kRenewal || !lock.IsHeldInside()) continue;
    if (lock.is_contested() || waiting_.contains(std::string(lock.lock().file))) return true;
    if (login_outdated_) throw UserError("another process has just renewed this login");
  }
  return false;
}

bool WriteBack::SaveFile(const std::string& name) {
  bool is_done = true;
  const auto attempt = [&](const std::string& copy, const std::string& real, const auto& save) {
    std::string cause = "another process keeps it locked";
    try {
      // A failed attempt causes events of its own, so the same text gets one more, at the end.
      const auto failed = failed_.find(copy);
      if (!ending_ && failed != failed_.end() &&
          failed->second == ReadRegularFile(copy, kMaxSettingsBytes)) {
        return;
      }
      failed_.erase(copy);
      if (save()) return;
      if (ending_ != Ending::kNoWait) {
        is_done = false;
        return;
      }
    } catch (const std::exception& error) {
      cause = error.what();
    }
    failed_[copy] = host_.Read(copy, kMaxSettingsBytes);
    if (ending_ || IsLogin(record_.profile->name, name)) {
      KeepCopy(copy, real, cause);
    } else {
      Report(real, "The agent's change was not saved: " + cause);
    }
  };
  for (const SettingsCopy& settings : record_.settings) {
    if (settings.file.name != name) continue;
    attempt(JoinPath(scratch_, settings.copy), settings.real,
            [&] { return SaveSettings(settings); });
  }
  if (!record_.shown.contains(name)) {
    attempt(JoinPath(copy_, name), RealPathOf(name), [&] { return SaveState(name); });
  }
  return is_done;
}

bool WriteBack::TakeWriteLock(std::string_view name) {
  return std::ranges::all_of(locks_, [&](SharedLock& lock) {
    return lock.lock().file != name || lock.lock().kind == AgentLock::Kind::kRenewal ||
           lock.TryTake();
  });
}

bool WriteBack::SaveSettings(const SettingsCopy& settings) {
  const std::string base_path = JoinPath(scratch_, settings.base);
  const FileText copy = ReadRegularFile(JoinPath(scratch_, settings.copy), kMaxSettingsBytes);
  const std::string base = ReadRegularFile(base_path, kMaxSettingsBytes).value_or("");
  // A file that is rewritten in place is empty, then incomplete, on the way.
  if (!copy || copy->empty() || *copy == base) {
    const bool is_local = settings.file.name == record_.profile->local_settings.name;
    if (is_local && copy == base && !ending_) FollowLocalSettings(settings, base);
    return true;
  }
  const PathWithoutLinks real_path(settings.real);
  const FileText real = ReadRegularFile(real_path.get(), kMaxSettingsBytes);
  const std::string real_text = real.value_or("");
  const Merge merge = MergeSettings(settings.file, {base, *copy, real_text}, record_.projects);
  if (!merge.held.empty()) ReportHeld(settings.real, merge.held);
  if (merge.text != real_text && !(TakeWriteLock(settings.file.name) &&
                                   ReplaceIfUnchanged(real_path.get(), real, merge.text))) {
    return false;
  }
  ReplaceOwnFile(base_path, *copy);
  if (const auto found = followed_.find(settings.real); found != followed_.end()) {
    FileText& seen = found->second;
    if (!merge.held.empty()) seen.reset();
    if (seen == real_text) seen = merge.text;  // Otherwise the copy has yet to follow.
  }
  return true;
}

// The copy is a file of the project, so git and the agent must see what is done to it outside. It
// is mounted, and so is rewritten in place.
void WriteBack::FollowLocalSettings(const SettingsCopy& settings, const std::string& copy) {
  if (host_.Stat(std::string(ParentOf(settings.real))).kind != NodeKind::kDirectory) return;
  const FileText real = ReadRegularFile(PathWithoutLinks(settings.real).get(), kMaxSettingsBytes);
  if (!real || real->empty()) return;
  FileText& seen = followed_.try_emplace(settings.real, real).first->second;
  if (!seen || seen == real) return;
  seen = real;
  if (*real == copy) return;
  const std::string path = JoinPath(scratch_, settings.copy);
  const UniqueFd file = Open(path, O_WRONLY | O_NOFOLLOW);
  WriteAll(file.get(), *real, path);
  Check(ftruncate(file.get(), static_cast<off_t>(real->size())), "shorten", path);
  ReplaceOwnFile(JoinPath(scratch_, settings.base), *real);
}

// Both ways, since another process may renew the login.
bool WriteBack::SaveState(const std::string& name) {
  const std::string real_path = RealPathOf(name);
  const Node node = host_.Stat(JoinPath(copy_, name));
  const Node real_node = host_.Stat(real_path);
  const Role role = layout_.RoleOf(name, node);
  if (role == Role::kTrigger && node.kind == NodeKind::kFile && !layout_.IsRoutine(name)) {
    Report(real_path, kMayRunLater);
  }
  if (role != Role::kState || layout_.RoleOf(name, real_node) != Role::kState) return true;

  Versions versions{.base = ReadRegularFile(JoinPath(base_, name), kMaxCopiedBytes),
                    .copy = ReadRegularFile(JoinPath(copy_, name), kMaxCopiedBytes)};
  if (!versions.copy && (versions.base || node.kind != NodeKind::kAbsent)) return true;
  if (!versions.copy && real_node.kind != NodeKind::kFile) return true;
  const PathWithoutLinks safe_path(real_path);
  versions.real = ReadRegularFile(safe_path.get(), kMaxCopiedBytes);
  if (!versions.real && real_node.kind != NodeKind::kAbsent) {
    if (versions.copy == versions.base) return true;
    throw UserError(kChangedOutside);
  }
  if (versions.copy != versions.base && !CarryOut(name, safe_path.get(), versions)) return false;
  return ending_ || versions.copy != versions.base || CarryIn(name, versions);
}

bool WriteBack::CarryOut(const std::string& name, const std::string& real_path,
                         Versions& versions) {
  auto& [base, copy, real] = versions;
  if (!copy) return true;
  const bool is_login = IsLogin(record_.profile->name, name);
  if (!IsCompleteState(name, *copy) && (is_login || ending_ != Ending::kExit)) {
    if (ending_ && !copy->empty()) throw UserError("it is incomplete");
    return true;
  }
  FileText next = copy;
  if (real != base && real != copy && (real || is_login)) {
    if (real && !IsCompleteState(name, *real) && !ending_) return true;  // Its writer is at work.
    next = real ? MergeState(name, {base.value_or(""), *copy, *real}) : std::nullopt;
  }
  if (!next) {
    const bool is_kept = KeepCopy(JoinPath(copy_, name), RealPathOf(name), kChangedOutside);
    if (!is_kept || ending_) return true;
  } else if (next != real) {
    if (!TakeWriteLock(name) || !ReplaceIfUnchanged(real_path, real, *next)) return false;
    real = next;
  }
  ReplaceOwnFile(JoinPath(base_, name), *copy);
  base = copy;
  return true;
}

bool WriteBack::CarryIn(const std::string& name, const Versions& versions) {
  const auto& [base, copy, real] = versions;
  if (real == base) return true;
  if (real ? !IsCompleteState(name, *real) : !IsLogin(record_.profile->name, name)) return true;
  const auto is_held_inside = [&](AgentLock::Kind kind, bool unless_ours) {
    return std::ranges::any_of(locks_, [&](const SharedLock& lock) {
      return lock.lock().file == name && lock.lock().kind == kind && lock.IsHeldInside() &&
             !(unless_ours && lock.was_held());
    });
  };
  // The agent would write back what it has read, which would look like undoing this change.
  if (is_held_inside(AgentLock::Kind::kWrite, false)) return false;
  const std::string copy_path = JoinPath(copy_, name);
  const std::string base_path = JoinPath(base_, name);
  if (real) {
    if (!ReplaceIfUnchanged(copy_path, copy, *real)) return false;
    ReplaceOwnFile(base_path, *real);
  } else {
    unlink(copy_path.c_str());  // The user has logged out.
    unlink(base_path.c_str());
  }
  // Only now: an agent that takes the lock later reads the new text.
  if (is_held_inside(AgentLock::Kind::kRenewal, true)) login_outdated_ = true;
  return true;
}

bool WriteBack::Finish(Ending ending) {
  const std::lock_guard lock(real_files_mutex);
  ending_ = ending;
  lost_ = false;
  const std::set<std::string> names = AllNames();
  const bool is_settled = Round(names);
  // If our own directory was deleted, that was not the agent logging out.
  if (host_.Stat(copy_).kind != NodeKind::kDirectory) return true;
  for (const std::string& name : names) {
    try {
      record_.shown.contains(name) ? KeepReplaced(name) : SaveLast(name);
    } catch (const std::exception& error) {
      KeepCopy(JoinPath(copy_, name), RealPathOf(name), error.what());
    }
  }
  return is_settled && !lost_;
}

bool WriteBack::KeepCopy(const std::string& copy, const std::string& real,
                         const std::string& cause) {
  if (host_.Stat(copy).kind == NodeKind::kAbsent) return true;
  const std::string name(Contains(copy_, copy) ? copy.substr(copy_.size() + 1) : BaseName(copy));
  const bool is_login = IsLogin(record_.profile->name, name);
  try {
    const FileText text = ending_ ? std::nullopt : ReadRegularFile(copy, kMaxSettingsBytes);
    if (!ending_ && !text) return false;
    const std::string kept = text ? unsaved_.KeepText(name, *text) : unsaved_.KeepEntry(name, copy);
    // Its absence must not pass for a removal by the agent.
    if (ending_ && ParentOf(copy) == copy_) unlink(JoinPath(base_, name).c_str());
    const std::string notice =
        real + " was not saved, since " + cause + ". " +
        (is_login ? "The sandbox's login is kept in " + kept +
                        "; if the agent asks you to log in, copy it back"
                  : "The sandbox's version is kept in " + kept + "; read it before you use it");
    if (Report(real, notice) && ToLower(name).find("cache") == std::string::npos) {
      notices_.push_back(notice);
      unsaved_.LeaveNotice(notice);
    }
    return true;
  } catch (const std::exception& error) {
    lost_ = true;
    Report(real, "The agent's change was not saved: " + cause + "; " + error.what());
    return false;
  }
}

void WriteBack::ReportHeld(const std::string& path,
                           const std::map<std::string, std::string>& held) {
  std::vector<std::string> keys;
  std::map<std::string, std::string> details;
  for (const auto& [key, value] : held) {
    if (keys.size() == kMaxKeysInReport) break;
    keys.push_back(key.substr(0, 200));
    details["held." + keys.back()] = value.substr(0, 1000);
  }
  Report(path,
         "Not saved, since such keys can run commands or widen access outside the sandbox: " +
             Join(keys, ", ") + ". To keep the change, make it outside.",
         std::move(details));
}

bool WriteBack::Report(const std::string& path, const std::string& reason,
                       std::map<std::string, std::string> details) {
  if (reported_.size() >= kMaxReports || !reported_.insert(path + reason).second) return false;
  if (audit_ == nullptr) return true;
  const bool is_last = reported_.size() == kMaxReports;
  audit_->RecordSoon({.session = record_.sandbox,
                      .kind = "file",
                      .verdict = "deny",
                      .rule = std::string(RuleId({.path_class = PathClass::kAgentSettings})),
                      .subject = path,
                      .reason = reason + (is_last ? " Further such changes are not recorded." : ""),
                      .details = std::move(details)});
  return true;
}

}  // namespace agentjail::agents
