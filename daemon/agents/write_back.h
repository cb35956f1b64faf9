#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/agents/shared_lock.h"
#include "daemon/agents/state_files.h"
#include "daemon/agents/state_record.h"
#include "daemon/agents/unsaved.h"
#include "policy/agents/state.h"

namespace agentjail {
class AuditSink;
}

namespace agentjail::agents {

// Carries what a sandbox changes in its copies of the agent's files over to the real ones, and
// back, under the agent's own locks. The copies are the sandbox's to tamper with, so no link among
// them is followed. What cannot be saved is kept aside and reported; nothing is thrown.
class WriteBack {
 public:
  enum class Ending {
    kExit,    // A file that is gone or empty was made so by the agent.
    kCrash,   // It may be the work of a power cut.
    kNoWait,  // As kCrash, and a file whose lock is taken is kept aside.
  };

  // `audit` may be null.
  WriteBack(StateRecord record, std::string scratch_directory, const Host& host, AuditSink* audit);

  const StateRecord& record() const { return record_; }
  const std::string& scratch_directory() const { return scratch_; }
  std::set<std::string> WatchedDirectories() const;

  // One round: the locks, the logins, and the `names` that changed in a watched directory. These
  // return false if something waits for a lock, and another round is due soon.
  bool Save(std::set<std::string> names);
  bool SaveAll();

  // Once the sandbox is gone: also removals, new directories and databases. False if something
  // waits for a lock, or could not even be kept aside; it may then be called again.
  bool Finish(Ending ending);

  // See RenewalMustWait.
  bool MustDelayRenewal();

  // What the user has to be told.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  static constexpr size_t kMaxSavedEntries = 10000;
  static constexpr char kChangedOutside[] = "it also changed outside the sandbox";
  static constexpr char kMayRunLater[] =
      "Not saved, since the agent may run it later, outside the sandbox.";

  struct Versions {
    FileText base;
    FileText copy;
    FileText real;
  };

  std::set<std::string> AllNames() const;
  std::string RealPathOf(const std::string& name) const;
  bool Round(std::set<std::string> names);

  // These return false if they have to be called again.
  bool SaveFile(const std::string& name);
  bool SaveSettings(const SettingsCopy& settings);
  bool SaveState(const std::string& name);
  bool CarryOut(const std::string& name, const std::string& real_path, Versions& versions);
  bool CarryIn(const std::string& name, const Versions& versions);
  bool TakeWriteLock(std::string_view name);

  void FollowLocalSettings(const SettingsCopy& settings, const std::string& copy);
  void SaveLast(const std::string& name);
  void MoveOut(const std::string& name);
  void KeepReplaced(const std::string& name);

  // Returns whether `copy` is safe now.
  bool KeepCopy(const std::string& copy, const std::string& real, const std::string& cause);
  void ReportHeld(const std::string& path, const std::map<std::string, std::string>& held);

  // Returns whether it is news.
  bool Report(const std::string& path, const std::string& reason,
              std::map<std::string, std::string> details = {});

  const StateRecord record_;
  const std::string scratch_;
  const std::string copy_;
  const std::string base_;
  const Host& host_;
  AuditSink* const audit_;
  const StateLayout layout_;
  const UnsavedFiles unsaved_;
  std::vector<SharedLock> locks_;

  std::optional<Ending> ending_;  // Nothing while the sandbox lives.
  std::set<std::string> waiting_;
  std::map<std::string, FileText> failed_;  // The copy that could not be saved, by its path.
  // The real local settings as last seen, by path. Nothing once the copy has keys of its own.
  std::map<std::string, FileText> followed_;
  bool login_outdated_ = false;  // It was replaced after the agent took the lock to renew it.
  bool lost_ = false;            // Something could be neither saved nor kept aside.
  std::set<std::string> moved_;
  std::set<std::string> reported_;
  std::vector<std::string> notices_;
};

}  // namespace agentjail::agents
