#pragma once

#include <span>
#include <string>

namespace agentjail {

// agentjail-browser URL: asks the daemon to open the page outside the sandbox. `arguments` leaves
// out the program's name. Returns the exit status.
int RunBrowser(std::span<const std::string> arguments);

}  // namespace agentjail
