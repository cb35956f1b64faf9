#pragma once

namespace agentjail::ctl {

class CommandTree;
struct Options;

// `session` and its subcommands.
void AddSessionCommands(CommandTree& tree, Options& options);

}  // namespace agentjail::ctl
