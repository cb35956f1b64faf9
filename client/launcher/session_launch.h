#pragma once

#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "client/launcher/shield_flags.h"

namespace agentjail {

// --cloud: becomes agentjailctl, which talks to the cluster.
[[noreturn]] void LaunchInCloud(const ShieldFlags& flags, const std::string& agent,
                                const std::vector<std::string>& command);

// --detach: the launch goes on in a new process, whose output goes through a pipe to the
// session's log. The first process starts the log's writer, reports how the launch went, and exits.
class Detachment {
 public:
  // Returns only in the new process; without --detach it does nothing.
  explicit Detachment(const ShieldFlags& flags);

  // Call just before the command runs. Returns once the log is being written.
  void ReportStart();

 private:
  UniqueFd report_;
  UniqueFd go_on_;
};

}  // namespace agentjail
