#pragma once

#include <string>

#include "client/hook/adapter.h"

namespace agentjail::v1 {
class ToolCall;
}

namespace agentjail::hook {

// Of everything that the daemon is sent about a call. File contents are never part of that.
inline constexpr size_t kMaxCallBytes = size_t{2} << 20;

// Throws UserError if a known tool lacks what it acts on, or the call is too large.
void DescribeCall(const Adapter& adapter, const Event& event, v1::ToolCall& call);

// The lines of a finished call's output that read like a refusal, with their neighbours. Usually
// there are none, and the daemon is not troubled.
std::string RefusalLines(const Event& event, const v1::ToolCall& call);

}  // namespace agentjail::hook
