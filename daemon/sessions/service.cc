#include "daemon/sessions/service.h"

#include "daemon/sessions/sessions.h"
#include "proto/session.grpc.pb.h"

namespace agentjail {
namespace {

class SessionService final : public v1::Sessions::Service {
 public:
  SessionService(Sessions& sessions, Gate& gate) : sessions_(sessions), gate_(gate) {}

  grpc::Status List(grpc::ServerContext* context, const v1::SessionQuery* request,
                    v1::SessionList* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.List(*request); });
  }

  grpc::Status Stop(grpc::ServerContext* context, const v1::SessionQuery* request,
                    v1::Session* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.Stop(*request); });
  }

  grpc::Status Delete(grpc::ServerContext* context, const v1::SessionQuery* request,
                      v1::Session* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.Delete(*request); });
  }

  grpc::Status Diff(grpc::ServerContext* context, const v1::SessionReview* request,
                    v1::SessionChanges* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.Diff(*request); });
  }

  grpc::Status Apply(grpc::ServerContext* context, const v1::SessionReview* request,
                     v1::SessionChanges* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.Apply(*request); });
  }

  grpc::Status Undo(grpc::ServerContext* context, const v1::SessionReview* request,
                    v1::SessionChanges* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { *reply = sessions_.Undo(*request); });
  }

 private:
  Sessions& sessions_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(Sessions& sessions, Gate& gate) {
  return std::make_unique<SessionService>(sessions, gate);
}

}  // namespace agentjail
