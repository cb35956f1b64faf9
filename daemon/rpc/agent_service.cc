#include "daemon/agents/evaluate.h"
#include "daemon/rpc/services.h"
#include "daemon/sandbox/sandboxes.h"
#include "proto/agent.grpc.pb.h"

namespace agentjail {
namespace {

class AgentService final : public v1::Agent::Service {
 public:
  AgentService(Daemon& daemon, Gate& gate) : daemon_(daemon), gate_(gate) {}

  grpc::Status Evaluate(grpc::ServerContext* context, const v1::EvaluateRequest* request,
                        v1::EvaluateReply* reply) override {
    return gate_.FromSandbox(*context, [&](const Caller& caller) {
      *reply = EvaluateToolCall(daemon_, *daemon_.sandboxes.SpecOf(caller.sandbox), *request);
    });
  }

  grpc::Status Explain(grpc::ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainReply* reply) override {
    return gate_.FromSandbox(*context, [&](const Caller& caller) {
      *reply = ExplainFailure(daemon_, *daemon_.sandboxes.SpecOf(caller.sandbox), *request);
    });
  }

  grpc::Status Narrow(grpc::ServerContext* context, const v1::LaunchRequest* request,
                      v1::LaunchReply* reply) override {
    return gate_.FromSandbox(*context, [&](const Caller& caller) {
      *reply = daemon_.sandboxes.Narrow(caller.sandbox, *request, caller.pid);
    });
  }

 private:
  Daemon& daemon_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAgentService(Daemon& daemon, Gate& gate) {
  return std::make_unique<AgentService>(daemon, gate);
}

}  // namespace agentjail
