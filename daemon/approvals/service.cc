#include "daemon/approvals/service.h"

#include "daemon/approvals/approvals.h"
#include "proto/approval.grpc.pb.h"

namespace agentjail {
namespace {

class ApprovalService final : public v1::Approvals::Service {
 public:
  ApprovalService(Approvals& approvals, Gate& gate) : approvals_(approvals), gate_(gate) {}

  grpc::Status List(grpc::ServerContext* context, const v1::ApprovalQuery* request,
                    v1::ApprovalList* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) {
      *reply = request->remembered() ? approvals_.Remembered() : approvals_.Waiting();
    });
  }

  grpc::Status Answer(grpc::ServerContext* context, const v1::ApprovalAnswer* request,
                      v1::Approval* reply) override {
    return gate_.FromOutside(*context,
                             [&](const Caller&) { *reply = approvals_.Answer(*request); });
  }

 private:
  Approvals& approvals_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeApprovalService(Approvals& approvals, Gate& gate) {
  return std::make_unique<ApprovalService>(approvals, gate);
}

}  // namespace agentjail
