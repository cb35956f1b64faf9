#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "daemon/host/event_loop.h"
#include "daemon/sandbox/companion.h"
#include "proto/launch.pb.h"

namespace agentjail {

// All that the daemon holds for one launch.
struct Sandbox {
  std::string id;
  v1::LaunchRequest request;
  std::string policy_project;  // The user's own, where the spec's is a session's copy.
  std::string seed;
  std::string ticket;  // Empty once it is used.
  pid_t pid = 0;
  UniqueFd process;
  std::chrono::system_clock::time_point started;
  std::shared_ptr<const Spec> spec;
  std::vector<std::unique_ptr<Companion>> companions;
  Descriptors descriptors;
  std::vector<EventLoop::Watch> watches;
  std::string failure;               // Why the command never ran.
  std::vector<std::string> remarks;  // For its exit: why the daemon ended it, and what failed then.
};

}  // namespace agentjail
