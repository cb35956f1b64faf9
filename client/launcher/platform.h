#pragma once

#include "proto/launch.pb.h"

// What each system does in its own way to confine a launch (linux/, macos/).
namespace agentjail {

// Says what this system can do, as far as that is cheap to find; with `certain`, whatever it costs.
void DescribeKernel(v1::Platform& platform, bool certain = false);

// Each asks the daemon for a spec, and applies it to this process or to a child in which it
// returns. Both may correct the request's platform. If they throw, exit: never exec the command.
v1::SandboxSpec EnterShield(v1::LaunchRequest& request);
v1::SandboxSpec EnterPermish(v1::LaunchRequest& request);

// `agentjail probe`.
int RunProbe();

// `agentjail mount-helper`, which only the daemon runs: a threaded process cannot enter a user
// namespace. It reads a MountJob from standard input; descriptors 3 and 4 are a sandbox's user and
// mount namespaces. For a repair, 5 is the host's root in that one. For a new tree, 5 is the parent
// user namespace and 6 is the /proc directory of the process that waits for it.
int RunMountHelper();

}  // namespace agentjail
