#include "client/launcher/linux/supervisor/family.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "client/launcher/linux/supervisor/call.h"

namespace agentjail::supervisor {

pid_t ParentProcess(pid_t process) {
  const long parent = ProcField("/proc/" + std::to_string(process) + "/status", "PPid");
  return static_cast<pid_t>(std::max(parent, 0L));
}

bool IsDescendant(pid_t process, pid_t ancestor) {
  do {
    process = ParentProcess(process);
  } while (process != 0 && process != ancestor);
  return process == ancestor;
}

std::vector<pid_t> Descendants(pid_t ancestor) {
  std::vector<pid_t> found;
  const std::unique_ptr<DIR, int (*)(DIR*)> all(opendir("/proc"), closedir);
  while (const dirent* entry = all ? readdir(all.get()) : nullptr) {
    const auto process = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (process > 0 && IsDescendant(process, ancestor)) found.push_back(process);
  }
  return found;
}

void EndDescendants() {
  for (;;) {
    const pid_t reaped = waitpid(-1, nullptr, WNOHANG | __WALL);
    if (reaped == -1) return;
    if (reaped > 0) continue;
    for (const pid_t process : Descendants(getpid())) kill(process, SIGKILL);
    usleep(1000);
  }
}

}  // namespace agentjail::supervisor
