#pragma once

#include "daemon/daemon.h"
#include "policy/spec.h"
#include "proto/tool.pb.h"

namespace agentjail {

// The hook's answer. Its audit row is committed first; this throws if it cannot be.
v1::EvaluateReply EvaluateToolCall(Daemon& daemon, const Spec& spec,
                                   const v1::EvaluateRequest& request);

// What to tell the model about a call that may have failed on the sandbox.
v1::ExplainReply ExplainFailure(Daemon& daemon, const Spec& spec,
                                const v1::ExplainRequest& request);

}  // namespace agentjail
