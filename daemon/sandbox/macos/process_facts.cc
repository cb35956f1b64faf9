#include "daemon/sandbox/process_facts.h"

#include <libproc.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>

namespace agentjail {
namespace {

constexpr size_t kMaxListedProcesses = 1 << 16;

std::vector<pid_t> ListProcesses(uint32_t kind, uint32_t which) {
  std::vector<pid_t> pids(kMaxListedProcesses);
  const int bytes =
      proc_listpids(kind, which, pids.data(), static_cast<int>(pids.size() * sizeof(pid_t)));
  pids.resize(static_cast<size_t>(std::max(bytes, 0)) / sizeof(pid_t));
  std::erase(pids, 0);
  return pids;
}

std::string ArgumentsAndVariablesOf(pid_t pid) {
  int name[] = {CTL_KERN, KERN_PROCARGS2, pid};
  std::string text(1 << 20, '\0');
  size_t size = text.size();
  text.resize(sysctl(name, 3, text.data(), &size, nullptr, 0) == 0 ? size : 0);
  return text;
}

}  // namespace

std::string StartStampOf(pid_t pid) {
  proc_bsdinfo info{};
  if (proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &info, sizeof info) <= 0) return "";
  return std::to_string(info.pbi_start_tvsec) + "." + std::to_string(info.pbi_start_tvusec);
}

std::vector<pid_t> ChildrenOf(pid_t pid) { return ListProcesses(PROC_PPID_ONLY, pid); }

std::map<std::string, pid_t> FindUsersOf(const std::set<std::string>& ids) {
  std::map<std::string, pid_t> users;
  if (ids.empty()) return users;
  for (const pid_t pid : ListProcesses(PROC_UID_ONLY, geteuid())) {
    const std::string text = ArgumentsAndVariablesOf(pid);
    for (const std::string& id : ids) {
      if (text.find("/run/" + id) != text.npos) users.emplace(id, pid);
    }
  }
  return users;
}

}  // namespace agentjail
