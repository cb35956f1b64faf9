#pragma once

namespace agentjail {

// Call after unsharing a PID namespace. Returns in a child inside it. The caller's own process
// stays behind as that child's stand-in: it passes signals on, stops when the child stops, and ends
// as the child ends. Nothing in the namespace outlives it.
void ContinueInPidNamespace();

}  // namespace agentjail
