#include "daemon/rpc/server.h"

#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <openssl/crypto.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/error.h"
#include "base/state.h"
#include "daemon/approvals/service.h"
#include "daemon/rpc/services.h"
#include "daemon/web/service.h"

namespace agentjail {
namespace {

constexpr int kMaxRequestBytes = 16 << 20;

// The message travels in a header, and clients refuse long ones.
constexpr size_t kMaxErrorBytes = 2000;

grpc::Status Failure(grpc::StatusCode code, std::string_view message) {
  return {code, std::string(message.substr(0, kMaxErrorBytes))};
}

grpc::Status RunHandler(const Gate::Handler& handler, const Caller& caller) {
  try {
    handler(caller);
    return grpc::Status::OK;
  } catch (const UserError& error) {
    return Failure(grpc::StatusCode::FAILED_PRECONDITION, error.what());
  } catch (const std::exception& error) {
    spdlog::error("a call failed: {}", error.what());
    return Failure(grpc::StatusCode::INTERNAL, error.what());
  }
}

}  // namespace

class RpcServer::State : public Gate {
 public:
  explicit State(std::string token) : token_(std::move(token)) {}

  void Start(Daemon& daemon) {
    // Debian's Abseil looks for deadlocks at every lock, which takes a tenth of a call.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    control_ = MakeControlService(daemon, *this);
    agent_ = MakeAgentService(daemon, *this);
    approvals_ = MakeApprovalService(daemon.approvals, *this);
    ui_ = MakeUiService(daemon, *this);
    grpc::ServerBuilder builder;
    builder.RegisterService(ui_.get());
    builder.RegisterService(approvals_.get());
    builder.RegisterService(control_.get()).RegisterService(agent_.get());
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // With spare pollers no call waits for a thread to be made.
    builder.SetSyncServerOption(grpc::ServerBuilder::MIN_POLLERS, 1);
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 4);
    // Each connection carries one call, so what tunes a long one is only cost.
    builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 64);
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("the gRPC server did not start");
  }

  EventLoop::Watch Accept(UniqueFd listener, std::string sandbox) {
    Check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "configure a listener");
    return loop_.WhenReadable(std::move(listener), [this, sandbox = std::move(sandbox)](int fd) {
      AcceptOne(fd, sandbox);
    });
  }

  void Stop() {
    loop_.Stop();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
    server_.reset();
    control_.reset();
    agent_.reset();
    approvals_.reset();
    ui_.reset();
  }

  grpc::Status FromOutside(grpc::ServerContext& context, const Handler& handler) override {
    const Caller caller = CallerOf(context);
    const auto given = context.client_metadata().find(kTokenHeader);
    const bool has_token = given != context.client_metadata().end() &&
                           given->second.size() == token_.size() &&
                           CRYPTO_memcmp(given->second.data(), token_.data(), token_.size()) == 0;
    if (caller.sandbox.empty() && has_token) return RunHandler(handler, caller);
    return Failure(grpc::StatusCode::PERMISSION_DENIED,
                   "this call needs the control socket and the content of control.token");
  }

  grpc::Status FromSandbox(grpc::ServerContext& context, const Handler& handler) override {
    const Caller caller = CallerOf(context);
    if (!caller.sandbox.empty()) return RunHandler(handler, caller);
    return Failure(grpc::StatusCode::PERMISSION_DENIED, "this call needs a sandbox's own socket");
  }

 private:
  void AcceptOne(int listener, const std::string& sandbox) {
    UniqueFd connection(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!connection) {
      // The connection stays queued, and would be offered again at once.
      if (errno == EMFILE || errno == ENFILE)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return;
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    Check(getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify a caller");
    {
      // gRPC keeps the descriptor open until its calls end, so its number names one connection.
      const std::lock_guard lock(mutex_);
      callers_["fd:" + std::to_string(connection.get())] = {peer.pid, sandbox};
    }
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }

  Caller CallerOf(const grpc::ServerContext& context) {
    const std::string peer = context.peer();
    const std::lock_guard lock(mutex_);
    const auto found = callers_.find(peer);
    return found != callers_.end() ? found->second : Caller{};
  }

  const std::string token_;
  std::mutex mutex_;
  std::unordered_map<std::string, Caller> callers_;
  std::unique_ptr<grpc::Service> control_;
  std::unique_ptr<grpc::Service> agent_;
  std::unique_ptr<grpc::Service> approvals_;
  std::unique_ptr<grpc::Service> ui_;
  std::unique_ptr<grpc::Server> server_;
  EventLoop loop_{"accept"};
};

RpcServer::RpcServer(std::string token) : state_(std::make_unique<State>(std::move(token))) {}
RpcServer::~RpcServer() { Stop(); }

void RpcServer::Start(Daemon& daemon) { state_->Start(daemon); }

EventLoop::Watch RpcServer::Accept(UniqueFd listener, std::string sandbox) {
  return state_->Accept(std::move(listener), std::move(sandbox));
}

void RpcServer::Stop() { state_->Stop(); }

}  // namespace agentjail
