#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/files/path_rule.h"
#include "policy/network/address.h"

namespace agentjail {

// The machine's own names, which lead to loopback inside. Programs stall or fail without them.
std::vector<std::string> MachineNames(std::string_view machine_name);

// Whether a program in the sandbox reaches its loopback under the normalised name `host`.
bool IsLoopbackInside(std::string_view host, std::string_view machine_name);

// The normalised names that the text of a hosts file gives `address`.
std::vector<std::string> NamesInHostsFile(std::string text, const Address& address);

// The sandbox's own hosts, resolv.conf and nsswitch.conf, which send every name to the daemon.
std::vector<PathRule> ResolverFiles(const Host& host, std::string_view machine_name);

}  // namespace agentjail
