#pragma once

#include "daemon/daemon.h"
#include "daemon/rpc/agent_sockets.h"

namespace agentjail {

// The calls of proto/agent.proto. What they throw becomes a status that carries the message.
AgentSockets::Handlers MakeAgentService(Daemon& daemon);

}  // namespace agentjail
