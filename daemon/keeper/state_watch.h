#pragma once

#include <functional>
#include <string>

#include "daemon/config/file_watcher.h"
#include "daemon/keeper/keeper_link.h"

namespace agentjail {

// Calls back, on a thread of its own, once clients can no longer reach this daemon: the state
// directory was deleted or moved, or a file in it that they need.
class StateWatch {
 public:
  StateWatch(const KeeperLink& keeper, std::string state_directory, std::function<void()> on_gone);

 private:
  bool Has(const char* name) const;
  bool IsIntact() const;

  const KeeperLink& keeper_;
  const std::string state_;
  FileWatcher watcher_;  // Last: its thread uses the rest.
};

}  // namespace agentjail
