#pragma once

#include <cstdint>
#include <string>

#include "daemon/sandbox/companion.h"

namespace agentjail {

// Gives the sandbox a port of the daemon's on 127.0.0.1, and returns it. That is `wanted`, unless
// the sandbox is on the host's own loopback: then the daemon opens a free one, and keeps it.
uint16_t AddLoopbackListener(Preparation& preparation, const std::string& name, uint16_t wanted);

// What shows that a connection on the host's loopback comes from this sandbox: 16 characters.
std::string LoopbackKey(const Preparation& preparation);

}  // namespace agentjail
