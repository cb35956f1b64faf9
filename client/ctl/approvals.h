#pragma once

namespace agentjail::ctl {

class CommandTree;
struct Options;

// approvals, approve and reject, and the original's spellings of them.
void AddApprovalCommands(CommandTree& tree, const Options& options);

}  // namespace agentjail::ctl
