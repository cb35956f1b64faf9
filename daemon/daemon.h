#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace agentjail {

class Approvals;
class AuditLog;
class Host;
class PolicyStore;
class Sandboxes;
class Sessions;
class ToolAsks;

// The daemon's long-lived parts, as the RPC services see them. main.cc builds them.
struct Daemon {
  std::string home;  // Canonical.
  std::string state_directory;
  std::chrono::system_clock::time_point started;
  const Host& host;
  AuditLog& audit;
  PolicyStore& policies;
  Sandboxes& sandboxes;
  Approvals& approvals;
  ToolAsks& tool_asks;
  Sessions& sessions;

  // Both return at once; the process ends after the calls under way are answered. Live sandboxes
  // outlast a restart. A stop ends them.
  std::function<void()> stop;
  std::function<void()> restart;
};

}  // namespace agentjail
