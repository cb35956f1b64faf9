#pragma once

#include <span>
#include <string>

namespace agentjail {

// agentjail-netproxy: has the daemon serve a CONNECT proxy on this machine's loopback until this
// process ends. `arguments` excludes the program's name. Returns the exit status.
int RunNetproxy(std::span<const std::string> arguments);

}  // namespace agentjail
