#pragma once

#include <functional>
#include <string>

#include "daemon/host/event_loop.h"
#include "daemon/keeper/keeper_link.h"

namespace agentjail {

// systemd replaces the control socket when its socket unit starts, even if a daemon runs. Stopping
// would end that daemon's sandboxes, so it serves systemd's socket too, which the service lends it.
class BorrowedSocket {
 public:
  using Serve = std::function<EventLoop::Watch(UniqueFd listener)>;

  // Also serves the socket that an earlier serving process borrowed.
  BorrowedSocket(EventLoop& loop, KeeperLink& keeper, const std::string& state_directory,
                 Serve serve);
  ~BorrowedSocket();

 private:
  void Take(int lenders);

  EventLoop& loop_;
  KeeperLink& keeper_;
  const Serve serve_;
  EventLoop::Watch serving_;
  EventLoop::Watch lenders_;
};

}  // namespace agentjail
