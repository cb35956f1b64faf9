#include "client/ctl/completion/help_text.h"

#include <algorithm>

#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/child.h"

namespace agentjail::ctl {

HelpText AskLauncherForHelp(std::vector<std::string> argv) {
  argv.emplace_back("--help");
  const std::string text = Child({JoinPath(ProgramDirectory(), "agentjail"), argv}).Finish().output;
  HelpText help;
  for (const std::string_view line : Split(text, '\n')) {
    const std::string_view entry = Trim(line);
    const size_t gap = std::min(entry.find("  "), entry.size());
    const std::string description(Trim(entry.substr(gap)));
    if (line.starts_with("  --")) {
      const size_t end = std::min(entry.find_first_of("= "), gap);
      const std::string_view value = end < gap ? entry.substr(end + 1, gap - end - 1) : "";
      help.flags.push_back({std::string(entry.substr(0, end)), std::string(value), description});
    } else if (line.starts_with("  agentjail ")) {
      for (const std::string_view name : Split(Split(entry, ' ')[1], '|')) {
        if (name != "...") help.commands.push_back({std::string(name), "", description});
      }
    }
  }
  help.flags.push_back({"--help", "", "Print help"});
  return help;
}

}  // namespace agentjail::ctl
