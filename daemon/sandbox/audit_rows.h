#pragma once

#include "daemon/audit/audit_sink.h"
#include "daemon/sandbox/sandbox.h"

namespace agentjail {

AuditEvent LaunchRow(const Sandbox& sandbox);
AuditEvent RefusedLaunchRow(const Sandbox& sandbox, const std::string& cause);
AuditEvent ExitRow(const Sandbox& sandbox, size_t processes_ended);

}  // namespace agentjail
