#pragma once

namespace agentjail {

// `agentjail mount-helper`, which only the daemon runs: a threaded process cannot enter a user
// namespace. It reads a MountJob from standard input; descriptors 3 and 4 are a sandbox's user and
// mount namespaces. For a repair, 5 is the host's root in that one. For a new tree, 5 is the parent
// user namespace and 6 is the /proc directory of the process that waits for it.
int RunMountHelper();

}  // namespace agentjail
