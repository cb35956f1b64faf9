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

}  // namespace agentjail
