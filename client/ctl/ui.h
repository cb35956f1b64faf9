#pragma once

namespace agentjail::ctl {

class CommandTree;
struct Options;

void AddUiCommand(CommandTree& tree, const Options& options);

}  // namespace agentjail::ctl
