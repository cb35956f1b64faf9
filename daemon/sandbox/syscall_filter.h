#pragma once

#include <string>

namespace agentjail {

// The BPF program for a sandbox. With `report_listen`, listen(2) waits for the daemon.
const std::string& SyscallFilter(bool report_listen);

}  // namespace agentjail
