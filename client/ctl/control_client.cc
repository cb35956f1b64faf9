#include "client/ctl/control_client.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/child.h"
#include "client/rpc/connect.h"
#include "proto/control.grpc.pb.h"

namespace agentjail::ctl {

using Stub = v1::Control::Stub;

class ControlClient::Channel {
 public:
  explicit Channel(DaemonConnection connection) : token_(std::move(connection.token)) {
    // Never shut down: gRPC's own shutdown waits for its timers, which a command cannot afford.
    grpc_init();
    Check(fcntl(connection.socket.get(), F_SETFL, O_NONBLOCK), "configure", kControlSocket);
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    stub_ = v1::Control::NewStub(grpc::CreateCustomInsecureChannelFromFd(
        "localhost", connection.socket.release(), arguments));
  }

  template <typename Request, typename Reply>
  Reply Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
             const Request& request, std::chrono::seconds patience = std::chrono::seconds(60)) {
    grpc::ClientContext context;
    context.AddMetadata(kTokenHeader, token_);
    context.AddMetadata(kVersionHeader, std::string(Version()));
    context.set_deadline(std::chrono::system_clock::now() + patience);
    Reply reply;
    const grpc::Status status = (stub_.get()->*method)(&context, request, &reply);
    switch (status.error_code()) {
      case grpc::OK:
        return reply;
      case grpc::UNAVAILABLE:
      case grpc::CANCELLED:
      case grpc::DEADLINE_EXCEEDED:
        throw DaemonUnreachable("the daemon did not answer (" + status.error_message() +
                                "); see ~/.agentjail/" + kLogFile);
      case grpc::UNIMPLEMENTED:
        throw UserError("the daemon is older than this command; run: agentjailctl daemon restart");
      default:
        throw UserError(status.error_message());
    }
  }

 private:
  std::string token_;
  std::unique_ptr<Stub> stub_;
};

v1::Context MakeContext(const Scope& scope) {
  v1::Context context;
  DescribeCaller(context);
  context.set_session(ToValidUtf8(scope.session));
  if (!scope.policy_file.empty()) {
    context.set_policy_file(
        JoinPath(context.directory(), ExpandHome(scope.policy_file, HomeDirectory())));
  }
  const auto set = [&](const char* flag, const char* key, const char* value) {
    v1::FlagSetting& setting = *context.add_settings();
    setting.set_flag(flag);
    setting.set_key(key);
    setting.set_value(value);
  };
  if (scope.tunnel) set("--tunnel", "network.tunnel", "true");
  if (scope.netproxy) set("--netproxy", "network.netproxy", "true");
  if (scope.no_gateway) set("--no-provider-gateway", "network.capture_gateway", "false");
  return context;
}

// The launcher is asked, since AppArmor may let it alone make namespaces.
const v1::Platform& LaunchPlatform() {
  static const v1::Platform platform = [] {
    const std::string said =
        Child({JoinPath(ProgramDirectory(), "agentjail"), {"agentjail", "probe"}}).Finish().output;
    Environment facts;
    for (const std::string_view line : Split(said, '\n')) AddEntry(facts, line);
    if (!facts.contains("landlock_abi")) throw UserError("cannot tell this host's tier: " + said);
    const std::string_view tier = Lookup(facts, "tier");
    v1::Platform found;
    found.set_landlock_abi(std::stoi(facts["landlock_abi"]));
    if (tier == "seatbelt" || ThisSystem() == System::kMacos) {
      found.set_system("macos");
      found.set_seatbelt_error(facts["problem"]);
    } else if (tier == "landlock" || tier == "none") {
      found.set_namespace_error(facts["problem"]);
    }
    return found;
  }();
  return platform;
}

ControlClient::ControlClient() : ControlClient(ConnectToControl()) {}
ControlClient::ControlClient(DaemonConnection connection)
    : channel_(std::make_unique<Channel>(std::move(connection))) {}
ControlClient::ControlClient(ControlClient&&) noexcept = default;
ControlClient& ControlClient::operator=(ControlClient&&) noexcept = default;
ControlClient::~ControlClient() = default;

std::optional<ControlClient> ControlClient::IfRunning() {
  DaemonConnection connection = ConnectToRunningControl();
  if (!connection.socket) return std::nullopt;
  return ControlClient(std::move(connection));
}

v1::StatusReply ControlClient::Status(const v1::Context& context) {
  return channel_->Call(&Stub::Status, context);
}

v1::StatusReply ControlClient::Shutdown(bool restart, bool force) {
  v1::ShutdownRequest request;
  request.set_restart(restart);
  request.set_force(force);
  return channel_->Call(&Stub::Shutdown, request);
}

v1::WhyReply ControlClient::Why(const v1::WhyRequest& request) {
  return channel_->Call(&Stub::Why, request);
}

v1::AuditPage ControlClient::ReadAudit(const v1::AuditQuery& query) {
  return channel_->Call(&Stub::ReadAudit, query);
}

v1::AuditVerification ControlClient::VerifyAudit() {
  return channel_->Call(&Stub::VerifyAudit, v1::AuditQuery(), std::chrono::hours(1));
}

v1::PolicyDescription ControlClient::DescribePolicy(const v1::PolicyQuery& query) {
  return channel_->Call(&Stub::DescribePolicy, query);
}

v1::PolicyEditReply ControlClient::EditPolicy(const v1::PolicyEdit& edit) {
  return channel_->Call(&Stub::EditPolicy, edit);
}

v1::TrustReply ControlClient::Trust(const v1::TrustRequest& request) {
  return channel_->Call(&Stub::Trust, request);
}

v1::Suggestions ControlClient::Suggest(const v1::EvidenceQuery& query) {
  return channel_->Call(&Stub::SuggestGrants, query, std::chrono::hours(1));
}

v1::Replay ControlClient::Replay(const v1::EvidenceQuery& query) {
  return channel_->Call(&Stub::ReplayPolicy, query, std::chrono::hours(1));
}

}  // namespace agentjail::ctl
