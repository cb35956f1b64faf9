#pragma once

#include "policy/rules/findings.h"

namespace agentjail::rules {

// Holds a call to an MCP tool against the policy's `mcp.*` lists.
Decision ExamineMcp(const v1::ToolCall& call, Findings& findings);

}  // namespace agentjail::rules
