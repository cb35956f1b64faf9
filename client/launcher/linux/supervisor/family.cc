#include "client/launcher/linux/supervisor/family.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "client/launcher/linux/supervisor/call.h"

namespace agentjail::supervisor {
namespace {

// -1 if the process is gone.
pid_t ParentProcess(pid_t process) {
  return static_cast<pid_t>(ProcField("/proc/" + std::to_string(process) + "/status", "PPid"));
}

}  // namespace

std::vector<pid_t> Ancestors(pid_t process) {
  std::vector<pid_t> line;
  for (;;) {
    const pid_t last = line.empty() ? process : line.back();
    const pid_t parent = ParentProcess(last);
    if (parent > 0) {
      line.push_back(parent);
      if (parent == getpid()) return line;
    } else if (parent == 0 || line.empty()) {
      return line;
    } else {
      // It has just ended, and its child has another parent now, unless /proc merely hides it.
      line.pop_back();
      if (ParentProcess(line.empty() ? process : line.back()) == last) return line;
    }
  }
}

bool IsDescendant(pid_t process, pid_t ancestor) {
  return std::ranges::count(Ancestors(process), ancestor) > 0;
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
