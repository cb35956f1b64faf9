#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/daemon.h"
#include "policy/spec.h"
#include "proto/control.pb.h"

// What the control service does for each call. All of these throw UserError.
namespace agentjail {

v1::WhyReply AnswerWhy(Daemon& daemon, const v1::WhyRequest& request);
v1::PolicyDescription DescribePolicy(Daemon& daemon, const v1::PolicyQuery& query);
v1::Suggestions SuggestGrants(Daemon& daemon, const v1::EvidenceQuery& query);
v1::Replay ReplayHistory(Daemon& daemon, const v1::EvidenceQuery& query);

// These two change files, so the caller runs one at a time.
v1::PolicyEditReply EditPolicy(Daemon& daemon, const v1::PolicyEdit& request);
v1::TrustReply HandleTrust(Daemon& daemon, const v1::TrustRequest& request);

// Audits, then records, that the project file at `path` is trusted with this content.
void RecordTrust(Daemon& daemon, const std::string& path, const std::string& sha256);

// Copies of a `spec` that has no agent, each with one agent's provider and servers.
std::vector<Spec> SpecsByAgent(const Spec& spec, const Host& host);

std::string ProjectOf(const Daemon& daemon, const v1::Context& context);
std::shared_ptr<const Policy> PolicyFor(Daemon& daemon, const v1::Context& context);

}  // namespace agentjail
