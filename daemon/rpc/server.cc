#include "daemon/rpc/server.h"

#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/state.h"
#include "base/system.h"
#include "daemon/approvals/approvals.h"
#include "daemon/approvals/service.h"
#include "daemon/cloud/service.h"
#include "daemon/keeper/own_process.h"
#include "daemon/rpc/agent_service.h"
#include "daemon/rpc/idle_timer.h"
#include "daemon/rpc/services.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/sessions/service.h"
#include "daemon/web/service.h"

namespace agentjail {
namespace {

constexpr std::chrono::seconds kIdleAfter(1);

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
    cloud_ = MakeCloudService(daemon, *this);
    control_ = MakeControlService(daemon, *this);
    approvals_ = MakeApprovalService(daemon.approvals, *this);
    ui_ = MakeUiService(daemon, *this);
    grpc::ServerBuilder builder;
    builder.RegisterService(ui_.get());
    builder.RegisterService(approvals_.get());
    builder.RegisterService(control_.get());
    sessions_ = MakeSessionService(daemon.sessions, *this);
    builder.RegisterService(sessions_.get());
    builder.RegisterService(cloud_.get());
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // With spare pollers no call waits for a thread to be made.
    builder.SetSyncServerOption(grpc::ServerBuilder::MIN_POLLERS, 1);
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 4);
    builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, 24 * 3600 * 1000);
    // Each connection carries one call, so what tunes a long one is only cost.
    builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 64);
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("the gRPC server did not start");
    queue_ = &daemon.approvals;
    agents_.emplace(MakeAgentService(daemon), Throttle::Limits());
    idle_ = std::make_shared<IdleTimer>(kIdleAfter, [&daemon] {
      if (daemon.sandboxes.List().empty()) ReturnFreeMemory();
    });
    weak_idle_ = idle_;
  }

  EventLoop::Watch ServeControl(UniqueFd listener) {
    Check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "configure a listener");
    return loop_.WhenReadable(std::move(listener), [this](int fd) { AcceptOne(fd); });
  }

  EventLoop::Watch ServeAgent(UniqueFd listener, std::string sandbox) {
    return {this, [served = agents_.value().Open(std::move(listener), std::move(sandbox)),
                   idle = weak_idle_](void*) {
              if (const auto timer = idle.lock()) timer->Touch();
            }};
  }

  // Sandboxes are served until the slowest control call is over, and their own calls are then cut
  // off: the hook asks the next process.
  void Stop() {
    loop_.Stop();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    server_.reset();
    cloud_.reset();
    control_.reset();
    approvals_.reset();
    ui_.reset();
    if (agents_) agents_->Close();
    if (queue_ != nullptr) std::exchange(queue_, nullptr)->Close();
    if (agents_) agents_->Stop();
    idle_.reset();
    sessions_.reset();
  }

  grpc::Status FromOutside(grpc::ServerContext& context, const Handler& handler) override {
    const Caller caller = CallerOf(context);
    const auto given = context.client_metadata().find(kTokenHeader);
    const bool has_token = given != context.client_metadata().end() &&
                           given->second.size() == token_.size() &&
                           CRYPTO_memcmp(given->second.data(), token_.data(), token_.size()) == 0;
    idle_->Touch();
    if (has_token) return RunHandler(handler, caller);
    return Failure(grpc::StatusCode::PERMISSION_DENIED,
                   "this call needs the control socket and the content of control.token");
  }

 private:
  void AcceptOne(int listener) {
    UniqueFd connection = AcceptConnection(listener, Blocking::kNo);
    if (!connection) {
      // The connection stays queued, and would be offered again at once.
      if (errno == EMFILE || errno == ENFILE)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return;
    }
    const pid_t peer = PeerProcess(connection.get());
    {
      // gRPC keeps the descriptor open until its calls end, so its number names one connection.
      const std::lock_guard lock(mutex_);
      callers_["fd:" + std::to_string(connection.get())] = {peer};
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
  std::unique_ptr<grpc::Service> cloud_;
  std::unique_ptr<grpc::Service> control_;
  std::unique_ptr<grpc::Service> approvals_;
  std::unique_ptr<grpc::Service> ui_;
  std::unique_ptr<grpc::Service> sessions_;
  std::unique_ptr<grpc::Server> server_;
  EventLoop loop_{"accept"};
  Approvals* queue_ = nullptr;
  std::optional<AgentSockets> agents_;
  std::shared_ptr<IdleTimer> idle_;
  std::weak_ptr<IdleTimer> weak_idle_;  // For sandboxes, which may end during Stop and after it.
};

RpcServer::RpcServer(std::string token) : state_(std::make_unique<State>(std::move(token))) {}
RpcServer::~RpcServer() { Stop(); }

void RpcServer::Start(Daemon& daemon) { state_->Start(daemon); }

EventLoop::Watch RpcServer::ServeControl(UniqueFd listener) {
  return state_->ServeControl(std::move(listener));
}

EventLoop::Watch RpcServer::ServeAgent(UniqueFd listener, std::string sandbox) {
  return state_->ServeAgent(std::move(listener), std::move(sandbox));
}

void RpcServer::Stop() { state_->Stop(); }

}  // namespace agentjail
