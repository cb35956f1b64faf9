#pragma once

#include <string>

#include "base/unique_fd.h"

namespace agentjail {

// Opens a canonical directory beneath `root`, following no link: a sandbox may have made one.
UniqueFd OpenWithoutLinks(int root, const std::string& directory);

// Moves `path` into `quarantine`, or where that cannot be done, to a harmless name beside it.
// Returns where it is now, or "" if it was gone already.
std::string Quarantine(const std::string& path, const std::string& quarantine);

}  // namespace agentjail
