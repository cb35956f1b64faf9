#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/system.h"
#include "base/unique_fd.h"

namespace agentjail {

// `process` is from OpenProcess.
bool HasExited(int process);

// The wait status of a process that has exited, where the kernel still tells it.
std::optional<int> WaitStatusOf(int process, pid_t pid);

// Whether the user namespace `inner` is `outer` or lies beneath it.
bool IsWithinUserNamespace(int inner, int outer);

// Whether the process at the other end of a Unix socket lives, and is in that very namespace.
bool IsPeerInUserNamespace(int socket, int user_namespace);
bool IsSameFile(int one, int other);

// Kills every process in a user namespace and those beneath it. Returns how many there were.
size_t EndProcessesIn(int user_namespace);

// Starts `argv[0]` with `descriptors` as its 0, 1, 2 and so on, no signal blocked, and this
// process's environment.
pid_t Spawn(const std::vector<std::string>& argv, const std::vector<int>& descriptors);

UniqueFd MemoryFile(std::string_view content);

// 0 for none.
int KernelLandlockAbi();

}  // namespace agentjail
