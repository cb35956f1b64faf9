#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/ctl/session/backend.h"

// Sessions on the user's Kubernetes cluster (docs/cloud.md). pod/ is their other end.
namespace agentjail::ctl {

std::unique_ptr<SessionBackend> MakeCloudBackend(const Options& options);

// Calls `read` while the session's own audit log can be asked.
using AuditSource = std::function<v1::AuditPage(const v1::AuditQuery&)>;
void WithRemoteAudit(const Options& options, const std::string& name,
                     const std::function<void(const AuditSource&)>& read);

}  // namespace agentjail::ctl
