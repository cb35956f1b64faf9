#pragma once

#include <sys/types.h>

#include <vector>

// The process tree, as /proc shows it. Beneath a subreaper, nothing can leave it.
namespace agentjail::supervisor {

// The parent first, and no further up than this process.
std::vector<pid_t> Ancestors(pid_t process);

// A thread counts as its process, and no process is its own descendant.
bool IsDescendant(pid_t process, pid_t ancestor);
std::vector<pid_t> Descendants(pid_t ancestor);

// Kills and reaps all that lives beneath this process.
void EndDescendants();

}  // namespace agentjail::supervisor
