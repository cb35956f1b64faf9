#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

struct GitSetting {
  std::string key;  // "section.name" in lower case, without any subsection.
  std::string value;
};

// The settings in one file of git's configuration. Includes are listed, not followed.
std::vector<GitSetting> ParseGitConfig(std::string_view text);

}  // namespace agentjail
