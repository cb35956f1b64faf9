#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>

#include "daemon/host/event_loop.h"
#include "daemon/sandbox/prepare.h"

namespace agentjail {

// What sandboxes leave on disk when no daemon sees them end, as after a power cut or when both of
// its processes are killed. Each has entries in ~/.agentjail/run that are named by its ID.
class Leftovers {
 public:
  Leftovers(EventLoop& loop, const Preparer::Parts& parts);

  // Notes which process uses the sandbox's entries, for a later daemon. Any thread may call these.
  void Register(const Sandbox& sandbox) const;
  void Unregister(const std::string& id) const;

  // Saves and removes what is none of the `live` sandboxes'. What a process still uses waits until
  // that has ended. Call these two on the loop's thread, and this one before any launch.
  void SweepAllBut(const std::set<std::string>& live);
  void Sweep(const std::set<std::string>& ids);

  // Tries again what could not be saved, as while an agent outside held its lock. Call it before a
  // launch, and not on the loop's thread.
  void RetryUnsaved();

 private:
  std::string PathOf(const std::string& id, const char* suffix = "") const;
  UniqueFd OpenRegisteredProcess(const std::string& id) const;
  void SweepAfter(UniqueFd process, const std::string& id);
  void SaveAndRemove(const std::string& id);
  void RemoveOldDrafts() const;

  EventLoop& loop_;
  const Preparer::Parts& parts_;
  const std::string run_directory_;
  std::map<std::string, EventLoop::Watch> in_use_;
  std::set<std::string> unsaved_;
  std::atomic<bool> has_unsaved_ = false;
};

}  // namespace agentjail
