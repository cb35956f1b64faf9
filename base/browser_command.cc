#include "base/browser_command.h"

#include "base/text.h"

namespace agentjail {

std::vector<std::string> BrowserCommand(std::string_view choice, std::string_view url) {
  std::vector<std::string> argv;
  bool placed = false;
  for (std::string_view word : Split(choice, ' ')) {
    if (word.empty()) continue;
    if (word == "'%s'" || word == "\"%s\"") word = "%s";
    std::string& argument = argv.emplace_back(word);
    if (const size_t at = argument.find("%s"); at != argument.npos) {
      argument.replace(at, 2, url);
      placed = true;
    }
  }
  if (!argv.empty() && !placed) argv.emplace_back(url);
  return argv;
}

}  // namespace agentjail
