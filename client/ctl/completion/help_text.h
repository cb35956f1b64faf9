#pragma once

#include <string>
#include <vector>

namespace agentjail::ctl {

struct HelpEntry {
  std::string name;
  std::string value;  // What a flag takes, such as PATH.
  std::string description;
};

// What a role of the launcher, which has no command tree, lists in its own --help.
struct HelpText {
  std::vector<HelpEntry> commands;
  std::vector<HelpEntry> flags;
};
HelpText AskLauncherForHelp(std::vector<std::string> argv);

}  // namespace agentjail::ctl
