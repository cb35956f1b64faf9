#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "daemon/host/event_loop.h"
#include "daemon/keeper/protocol.h"

namespace agentjail {

// The serving process's end of its link to the keeper. It holds a copy of all that the keeper does,
// and gives that to a new keeper if the first is killed. Safe to call from any thread.
class KeeperLink {
 public:
  // Takes over the inherited descriptors, and receives what the keeper holds.
  KeeperLink();
  ~KeeperLink();

  UniqueFd ControlListener() const { return Duplicate(control_.get()); }
  UniqueFd HandoverSocket() const { return Duplicate(handover_.get()); }

  // False once the state directory was deleted or moved.
  bool IsOurLock(const std::string& path) const;

  void Keep(const std::string& name, const std::vector<int>& descriptors);
  void Drop(const std::string& name);

  // These two see what earlier processes kept too.
  std::vector<std::string> NamesStartingWith(std::string_view prefix) const;
  std::vector<UniqueFd> Copy(const std::string& name) const;

  // The same memory file for as long as a keeper lives.
  UniqueFd LastingFile(const std::string& name);

  // Tells clients which program serves. The keeper's standard error becomes this process's.
  // `on_lost` runs if the keeper dies and none can replace it.
  void ReportReady(const std::string& state_directory, std::function<void()> on_lost);

  // The keeper removes the sockets, closes what it keeps, and starts no successor.
  void ReportStopping();

 private:
  // These two need `mutex_`.
  void AnnounceAndWatch();
  void ReplaceKeeper();

  const UniqueFd control_;
  const UniqueFd handover_;
  const UniqueFd lock_;
  const UniqueFd program_;

  mutable std::mutex mutex_;
  UniqueFd link_;
  KeptDescriptors kept_;
  pid_t replacement_ = 0;
  bool stopping_ = false;
  std::function<void()> on_lost_;
  std::optional<EventLoop> loop_;
  EventLoop::Watch watch_;
};

}  // namespace agentjail
