#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

// The command that one choice in `BROWSER` gives for `url`; none if it is blank. No shell reads it.
std::vector<std::string> BrowserCommand(std::string_view choice, std::string_view url);

}  // namespace agentjail
