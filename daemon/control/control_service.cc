#include <unistd.h>

#include <mutex>

#include "base/clock.h"
#include "base/error.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/agents/evaluate.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/policy_store.h"
#include "daemon/control/handlers.h"
#include "daemon/rpc/services.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/sessions/sessions.h"
#include "policy/files/resolve.h"
#include "policy/secrets/redact.h"
#include "proto/control.grpc.pb.h"

namespace agentjail {
namespace {

v1::StatusReply DescribeDaemon(const Daemon& daemon) {
  v1::StatusReply status;
  status.set_pid(getpid());
  status.set_version(std::string(Version()));
  status.set_started(InMicroseconds(daemon.started));
  status.set_state_directory(daemon.state_directory);
  for (const LiveSandbox& live : daemon.sandboxes.List()) {
    v1::StatusReply::Sandbox& sandbox = *status.add_sandboxes();
    sandbox.set_id(live.spec->id);
    sandbox.set_pid(live.pid);
    sandbox.set_started(InMicroseconds(live.started));
    sandbox.set_agent(live.spec->agent);
    sandbox.set_tier(std::string(TierName(live.spec->tier)));
    sandbox.set_project(live.spec->project);
    sandbox.set_command(Redact(ShellJoin(live.spec->argv)));
  }
  return status;
}

v1::StatusReply FullStatus(Daemon& daemon, const v1::Context& context) {
  v1::StatusReply status = DescribeDaemon(daemon);
  std::vector<std::string> errors = daemon.policies.Errors();
  try {
    const auto policy = PolicyFor(daemon, context);
    for (const std::string& file : policy->files) status.add_policy_files(file);
  } catch (const UserError& error) {
    if (std::ranges::count(errors, error.what()) == 0) errors.emplace_back(error.what());
  }
  for (const std::string& error : errors) status.add_policy_errors(error);
  for (const std::string& problem : daemon.audit.Problems()) status.add_audit_problems(problem);
  return status;
}

std::optional<Retention> CurrentRetention(PolicyStore& policies) {
  try {
    const auto limits = policies.Load({}, "")->audit;
    return Retention{std::chrono::days(limits.max_age_days), int64_t{limits.max_megabytes} << 20};
  } catch (const UserError&) {
    return std::nullopt;  // The broken file may be the one that asks to keep rows longer.
  }
}

class ControlService final : public v1::Control::Service {
 public:
  ControlService(Daemon& daemon, Gate& gate) : daemon_(daemon), gate_(gate) {
    daemon.audit.SetRetention([this] { return CurrentRetention(daemon_.policies); });
  }
  ~ControlService() override { daemon_.audit.SetRetention(nullptr); }

  grpc::Status Launch(grpc::ServerContext* context, const v1::LaunchRequest* request,
                      v1::LaunchReply* reply) override {
    return gate_.FromOutside(*context, [&](const Caller& caller) {
      *reply = daemon_.sandboxes.Launch(*request, caller.pid);
    });
  }

  grpc::Status Evaluate(grpc::ServerContext* context, const v1::EvaluateRequest* request,
                        v1::EvaluateReply* reply) override {
    return Serve(context, reply, [&] {
      const auto spec =
          daemon_.sandboxes.RecentPreview(request->context(), request->call().agent());
      return EvaluateToolCall(daemon_, *spec, *request);
    });
  }

  grpc::Status Status(grpc::ServerContext* context, const v1::Context* request,
                      v1::StatusReply* reply) override {
    return Serve(context, reply, [&] {
      return request->directory().empty() ? DescribeDaemon(daemon_) : FullStatus(daemon_, *request);
    });
  }

  grpc::Status Shutdown(grpc::ServerContext* context, const v1::ShutdownRequest* request,
                        v1::StatusReply* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) {
      *reply = DescribeDaemon(daemon_);
      if (request->restart()) return daemon_.restart();
      if (!request->force()) daemon_.sandboxes.RequireIdle();
      daemon_.sandboxes.EndAll();
      daemon_.stop();
    });
  }

  grpc::Status Why(grpc::ServerContext* context, const v1::WhyRequest* request,
                   v1::WhyReply* reply) override {
    return Serve(context, reply, [&] { return AnswerWhy(daemon_, *request); });
  }

  grpc::Status ReadAudit(grpc::ServerContext* context, const v1::AuditQuery* request,
                         v1::AuditPage* reply) override {
    return Serve(context, reply, [&] {
      v1::AuditQuery query = *request;
      query.set_session(daemon_.sessions.AuditPrefix(query.session()));
      return daemon_.audit.Read(query);
    });
  }

  grpc::Status VerifyAudit(grpc::ServerContext* context, const v1::AuditQuery*,
                           v1::AuditVerification* reply) override {
    return Serve(context, reply, [&] { return daemon_.audit.Verify(); });
  }

  grpc::Status DescribePolicy(grpc::ServerContext* context, const v1::PolicyQuery* request,
                              v1::PolicyDescription* reply) override {
    return Serve(context, reply, [&] { return agentjail::DescribePolicy(daemon_, *request); });
  }

  grpc::Status EditPolicy(grpc::ServerContext* context, const v1::PolicyEdit* request,
                          v1::PolicyEditReply* reply) override {
    return Serve(context, reply, [&] {
      const std::lock_guard lock(edit_mutex_);
      return agentjail::EditPolicy(daemon_, *request);
    });
  }

  grpc::Status Trust(grpc::ServerContext* context, const v1::TrustRequest* request,
                     v1::TrustReply* reply) override {
    return Serve(context, reply, [&] {
      const std::lock_guard lock(edit_mutex_);
      return HandleTrust(daemon_, *request);
    });
  }

  grpc::Status SuggestGrants(grpc::ServerContext* context, const v1::EvidenceQuery* request,
                             v1::Suggestions* reply) override {
    return Serve(context, reply, [&] { return agentjail::SuggestGrants(daemon_, *request); });
  }

  grpc::Status ReplayPolicy(grpc::ServerContext* context, const v1::EvidenceQuery* request,
                            v1::Replay* reply) override {
    return Serve(context, reply, [&] { return ReplayHistory(daemon_, *request); });
  }

 private:
  grpc::Status Serve(grpc::ServerContext* context, auto* reply, const auto& answer) {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = answer(); });
  }

  Daemon& daemon_;
  Gate& gate_;
  std::mutex edit_mutex_;
};

}  // namespace

std::string ProjectOf(const Daemon& daemon, const v1::Context& context) {
  if (!context.directory().starts_with('/')) return "";
  return FindProject(daemon.host, ResolvePath(daemon.host, context.directory()).path, daemon.home);
}

std::shared_ptr<const Policy> PolicyFor(Daemon& daemon, const v1::Context& context) {
  return daemon.policies.Load(context, ProjectOf(daemon, context));
}

std::unique_ptr<grpc::Service> MakeControlService(Daemon& daemon, Gate& gate) {
  return std::make_unique<ControlService>(daemon, gate);
}

}  // namespace agentjail
