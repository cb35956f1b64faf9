#include "daemon/cloud/service.h"

#include "daemon/cloud/plan.h"
#include "daemon/cloud/staging.h"
#include "proto/cloud.grpc.pb.h"

namespace agentjail {
namespace {

class CloudService final : public v1::Cloud::Service {
 public:
  CloudService(Daemon& daemon, Gate& gate) : daemon_(daemon), gate_(gate) {}

  grpc::Status Plan(grpc::ServerContext* context, const v1::CloudQuery* request,
                    v1::CloudPlan* reply) override {
    return gate_.FromOutside(*context,
                             [&](const Caller&) { *reply = cloud::MakePlan(daemon_, *request); });
  }

  grpc::Status Stage(grpc::ServerContext* context, const v1::CloudFiles* request,
                     v1::CloudFiles* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) {
      *reply = cloud::Stage(daemon_, *request, [&] { return context->IsCancelled(); });
    });
  }

  grpc::Status FindIgnored(grpc::ServerContext* context, const v1::CloudFiles* request,
                           v1::CloudFiles* reply) override {
    return gate_.FromOutside(
        *context, [&](const Caller&) { *reply = cloud::FindIgnored(daemon_, request->project()); });
  }

 private:
  Daemon& daemon_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCloudService(Daemon& daemon, Gate& gate) {
  return std::make_unique<CloudService>(daemon, gate);
}

}  // namespace agentjail
