#pragma once

#include <string_view>
#include <vector>

namespace agentjail::web {

struct PageFile {
  std::string_view path;
  std::string_view type;
  std::string_view content;
};

// What daemon/web/page/ holds. embed_page.py writes the definition.
std::vector<PageFile> PageFiles();

}  // namespace agentjail::web
