#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

// What each system tells, in its own way (linux/, macos/), about the user's processes.
namespace agentjail {

// One word that tells a process from any other with that ID, also after a reboot. Empty if there is
// none.
std::string StartStampOf(pid_t pid);

std::vector<pid_t> ChildrenOf(pid_t pid);

// For each of these sandboxes, one process whose variables, arguments or mounts name it, if there
// is one.
std::map<std::string, pid_t> FindUsersOf(const std::set<std::string>& ids);

}  // namespace agentjail
