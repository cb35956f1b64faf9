#pragma once

#include <string>

#include "base/system.h"

namespace agentjail {

// Moves `path` into `quarantine`, or where that cannot be done, to a harmless name beside it.
// Returns where it is now, or "" if it was gone already.
std::string Quarantine(const std::string& path, const std::string& quarantine);

}  // namespace agentjail
