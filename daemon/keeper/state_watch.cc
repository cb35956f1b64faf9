#include "daemon/keeper/state_watch.h"

#include <unistd.h>

#include "base/path.h"
#include "base/state.h"

namespace agentjail {
namespace {

// systemd removes the control socket just before it binds its own.
constexpr int kRebindingMilliseconds = 2000;

}  // namespace

// Open files keep a deleted directory alive, so its entries are what tells.
StateWatch::StateWatch(const KeeperLink& keeper, std::string state_directory,
                       std::function<void()> on_gone)
    : keeper_(keeper),
      state_(std::move(state_directory)),
      watcher_([this, then = std::move(on_gone)] {
        if (!IsIntact()) then();
      }) {
  for (const char* name : {kLockFile, kControlSocket, kControlToken, kHandoverSocket}) {
    watcher_.Add(JoinPath(state_, name));
  }
}

bool StateWatch::Has(const char* name) const {
  return access(JoinPath(state_, name).c_str(), F_OK) == 0 || errno != ENOENT;
}

bool StateWatch::IsIntact() const {
  for (int waited = 0; waited < kRebindingMilliseconds; waited += 10) {
    if (!keeper_.IsOurLock(JoinPath(state_, kLockFile))) return false;
    if (!Has(kControlToken) || !Has(kHandoverSocket)) return false;
    if (Has(kControlSocket)) return true;
    usleep(10'000);
  }
  return false;
}

}  // namespace agentjail
