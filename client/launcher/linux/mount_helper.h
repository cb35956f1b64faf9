#pragma once

namespace agentjail {

// `agentjail mount-helper`, which only the daemon runs: a threaded process cannot enter a user
// namespace. It reads a MountJob from standard input; descriptors 3 and 4 are a sandbox's user and
// mount namespaces, and 5 is the host's root in that one.
int RunMountHelper();

}  // namespace agentjail
