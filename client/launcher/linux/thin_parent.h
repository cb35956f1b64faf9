#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "base/unique_fd.h"

namespace agentjail {

// The launcher's own process, where it stays behind as the command's stand-in: it passes signals
// on, stops when the command stops, and ends as the command ends. Make it before the fork.
class ThinParent {
 public:
  ThinParent();

  // For the command's process.
  void RestoreSignals() const;

  [[noreturn]] void StandInFor(pid_t child);

  // For a grandchild, of which `child` writes its ID and then each wait status to `reports`.
  [[noreturn]] void StandInThrough(UniqueFd reports, pid_t child);

 private:
  [[noreturn]] void StandIn(pid_t command, int reports);
  int AwaitEnd(pid_t command, int reports) const;

  sigset_t original_mask_{};
  sighandler_t original_child_action_;
  UniqueFd witness_;
  pid_t witness_process_ = 0;
  pid_t middle_ = 0;
  UniqueFd terminal_;
  bool foreground_ = false;
};

// Call after unsharing a PID namespace. Returns in a child inside it. Nothing in the namespace
// outlives the caller's own process.
void ContinueInPidNamespace();

// A pipe or a connection must end when the command closes it.
void CloseAllBut(std::vector<int> kept);

}  // namespace agentjail
