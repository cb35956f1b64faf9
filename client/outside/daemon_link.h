#pragma once

#include <optional>

#include "base/outside_channel.h"
#include "proto/approval.pb.h"

namespace agentjail {

// One request on the sandbox's outside socket.
class DaemonLink {
 public:
  explicit DaemonLink(const v1::OutsideRequest& request);

  OutsideChannel& channel() { return channel_; }

  // Nothing once the daemon has closed. Throws ExitError for a failure that it reports.
  std::optional<v1::OutsideEvent> Next();

  // The daemon's answer, after any wait for a person.
  v1::OutsideEvent Answer();

 private:
  OutsideChannel channel_;
};

}  // namespace agentjail
