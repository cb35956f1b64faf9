#include "daemon/serve.h"

#include <fcntl.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <future>
#include <optional>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/approvals/tool_asks.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/policy_store.h"
#include "daemon/files/file_guards.h"
#include "daemon/host/local_host.h"
#include "daemon/host/name_index.h"
#include "daemon/keeper/borrowed_socket.h"
#include "daemon/keeper/protocol.h"
#include "daemon/keeper/state_watch.h"
#include "daemon/network/network.h"
#include "daemon/outside/outside.h"
#include "daemon/rpc/server.h"
#include "daemon/sandbox/registry.h"
#include "daemon/sessions/sessions.h"

namespace agentjail {
namespace {

constexpr size_t kLogBytes = 5 << 20;

// The exit status, set once by whichever reason comes first.
class Ending {
 public:
  explicit Ending(KeeperLink& keeper) : keeper_(keeper) {}

  void Request(int status) {
    std::call_once(once_, [&] {
      if (status != kRestartStatus) keeper_.ReportStopping();
      status_.set_value(status);
    });
  }
  int Wait() { return waited_.get(); }

 private:
  KeeperLink& keeper_;
  std::once_flag once_;
  std::promise<int> status_;
  std::future<int> waited_ = status_.get_future();
};

// Call before any thread starts.
UniqueFd TakeSignals() {
  signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGHUP, SIG_IGN);  // Policy reloads by itself.
  return OpenSignals(signals);
}

void StartLog(const std::string& path) {
  spdlog::set_default_logger(spdlog::rotating_logger_mt("daemon", path, kLogBytes, 1));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e %l %v");
  spdlog::flush_on(spdlog::level::info);
}

}  // namespace

int RunServer(const std::string& given_home) {
  KeeperLink keeper;
  UniqueFd signals = TakeSignals();

  NameIndex names;
  const LocalHost host(names);
  const std::string home = ResolvePath(host, given_home).path;
  const std::string state = ResolvePath(host, StateDirectory(home)).path;
  StartLog(JoinPath(state, kLogFile));

  Ending ending(keeper);
  AuditLog audit(JoinPath(state, kAuditFile), keeper.LastingFile("audit-queue"));
  PolicyStore policies(home, audit);
  Approvals approvals(state, host, audit);
  ToolAsks tool_asks(approvals, host);
  Network network(approvals);
  const MountHelper helper(ProgramDirectory());
  EventLoop loop("sandboxes");
  FileGuards guards(loop, host, audit, helper);
  Outside outside(loop, approvals, host, audit);
  Sessions sessions(home, state, host, audit);
  const Preparer preparer(
      {home, state, ProgramDirectory(), host, audit, policies, network, guards, outside, sessions});
  RpcServer server(std::string(Trim(ReadFile(JoinPath(state, kControlToken), 1024).value())));
  Registry registry(
      {loop, preparer, helper, audit, policies, keeper, [&](UniqueFd listener, std::string id) {
         return server.ServeAgent(std::move(listener), std::move(id));
       }});
  Daemon daemon{.home = home,
                .state_directory = state,
                .started = std::chrono::system_clock::now(),
                .host = host,
                .audit = audit,
                .policies = policies,
                .sandboxes = registry,
                .approvals = approvals,
                .tool_asks = tool_asks,
                .sessions = sessions,
                .stop = [&] { ending.Request(0); },
                .restart = [&] { ending.Request(kRestartStatus); }};

  sessions.Start(registry);
  server.Start(daemon);
  registry.Start();
  policies.Watch([&] { registry.ReloadPolicies(); });
  std::vector<EventLoop::Watch> watches = {
      loop.WhenReadable(std::move(signals), [&](int) { daemon.stop(); })};
  const StateWatch state_watch(keeper, state, daemon.stop);

  // Whoever started the daemon waits for standard error to close.
  const UniqueFd log = Open(JoinPath(state, kLogFile), O_WRONLY | O_APPEND | O_CREAT, 0600);
  dup2(log.get(), STDERR_FILENO);
  keeper.ReportReady(state, [] { kill(getpid(), SIGTERM); });
  // Only now: a client that gets an answer looks next at which program serves.
  watches.push_back(server.ServeControl(keeper.ControlListener()));
  std::optional<BorrowedSocket> borrowed(std::in_place, loop, keeper, state, [&](UniqueFd lent) {
    return server.ServeControl(std::move(lent));
  });
  spdlog::info("agentjail {} serves {} as process {}", Version(), state, getpid());

  const int status = ending.Wait();
  spdlog::info(status == kRestartStatus ? "restarting" : "stopping");
  watches.clear();
  borrowed.reset();
  if (status != kRestartStatus) registry.EndAll();
  policies.Watch(nullptr);
  server.Stop();
  loop.Stop();
  return status;
}

}  // namespace agentjail
