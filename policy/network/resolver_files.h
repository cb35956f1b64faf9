#pragma once

#include <string_view>
#include <vector>

#include "policy/files/path_rule.h"

namespace agentjail {

// The sandbox's own hosts, resolv.conf and nsswitch.conf, which send every name to the daemon.
std::vector<PathRule> ResolverFiles(const Host& host, std::string_view machine_name);

}  // namespace agentjail
