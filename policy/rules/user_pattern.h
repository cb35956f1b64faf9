#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail::rules {

// A user writes a pattern as they would type the command: "./deploy.sh --env Prod -fy". Returns
// each exact pattern that it may stand for. Throws std::invalid_argument if it could never match.
std::vector<std::string> ReadingsOfPattern(std::string_view text);

}  // namespace agentjail::rules
