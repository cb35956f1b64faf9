#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/rpc/call.h"
#include "proto/control.pb.h"

namespace agentjail::ctl {

// Where and how a command is asked: what a launch from here would send.
struct Scope {
  std::string policy_file;
  bool tunnel = false;
  bool netproxy = false;
  bool no_gateway = false;
  std::string session;
};
v1::Context MakeContext(const Scope& scope = {});

// What a launcher that is started from here finds that its kernel can do.
const v1::Platform& LaunchPlatform();

// The daemon's control service. Calls throw UserError with the daemon's message, or
// DaemonUnreachable.
class ControlClient {
 public:
  // Starts the daemon if none runs.
  ControlClient();
  ControlClient(ControlClient&&) noexcept;
  ControlClient& operator=(ControlClient&&) noexcept;
  ~ControlClient();
  static std::optional<ControlClient> IfRunning();

  // With an empty context, only the daemon and its sandboxes are described.
  v1::StatusReply Status(const v1::Context& context = {});
  v1::StatusReply Shutdown(bool restart, bool force = false);
  v1::WhyReply Why(const v1::WhyRequest& request);
  v1::AuditPage ReadAudit(const v1::AuditQuery& query);
  v1::AuditVerification VerifyAudit();
  v1::PolicyDescription DescribePolicy(const v1::PolicyQuery& query);
  v1::PolicyEditReply EditPolicy(const v1::PolicyEdit& edit);
  v1::TrustReply Trust(const v1::TrustRequest& request);
  v1::Suggestions Suggest(const v1::EvidenceQuery& query);
  v1::Replay Replay(const v1::EvidenceQuery& query);

 private:
  class Channel;
  explicit ControlClient(DaemonConnection connection);
  std::unique_ptr<Channel> channel_;
};

}  // namespace agentjail::ctl
