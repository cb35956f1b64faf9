#pragma once

#include <sys/types.h>

#include <vector>

#include "base/unique_fd.h"

namespace agentjail {

struct Sandbox;

// The process that a launcher became.
struct LaunchedProcess {
  explicit LaunchedProcess(const Sandbox& sandbox);

  pid_t pid;
  UniqueFd process;
  bool supervises;      // A child of it ends the command's processes once it is gone.
  bool is_thin_parent;  // It only waits for the command, which is in a PID namespace.
};

// Asks each to end, so that an agent can save its work and restore the terminal. After a few
// seconds it kills them and their descendants. Returns once they are gone, or cannot be killed.
void EndProcesses(const std::vector<LaunchedProcess>& launched);

}  // namespace agentjail
