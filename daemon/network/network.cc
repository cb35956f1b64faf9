#include "daemon/network/network.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <csignal>
#include <future>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/network/loopback.h"
#include "daemon/network/plan.h"
#include "daemon/network/sandbox_network.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

UniqueFd OpenProxyOnHost(const std::string& text) {
  const HostPort where = ParseHostPort(text).value_or(HostPort());
  const auto address = where.host == "localhost" ? net::Loopback4() : Address::Parse(where.host);
  // The proxy asks for no password.
  if (!where.port || !address ||
      (!address->IsIn(net::Loopback4(), 8) && *address != net::Loopback6())) {
    throw UserError("\"" + Printable(text) +
                    "\" is not a loopback address with a port; write it as in 127.0.0.1:9100");
  }
  try {
    return net::Namespace().Listen(*address, *where.port, SOCK_STREAM);
  } catch (const std::system_error& error) {
    throw UserError(std::string(error.what()) + "; choose another with --addr");
  }
}

// Passes each call on to the network thread, which alone touches the SandboxNetwork.
class NetworkCompanion : public Companion {
 public:
  NetworkCompanion(net::Executor executor, net::SandboxNetwork::Parts parts, UniqueFd host_proxy)
      : executor_(std::move(executor)),
        parts_(std::move(parts)),
        host_proxy_(std::move(host_proxy)) {}

  ~NetworkCompanion() override { Release(&net::SandboxNetwork::Close); }

  void Start(const std::shared_ptr<const Spec>& spec, const Descriptors& descriptors) override {
    Descriptors own;
    for (const auto& [name, descriptor] : descriptors) {
      if (name == kMountNamespace) continue;
      own.emplace(name, Check(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0), "duplicate", name));
    }
    if (host_proxy_) own[net::kProxyListener] = std::move(host_proxy_);
    // It waits, so that a failure fails the launch instead of leaving connections to hang.
    const auto start = std::make_shared<std::packaged_task<void()>>([&] {
      *slot_ = std::make_shared<net::SandboxNetwork>(executor_, spec, std::move(parts_));
      (*slot_)->Start(spec, std::move(own));
    });
    std::future<void> started = start->get_future();
    net::asio::post(executor_, [start] { (*start)(); });
    started.get();
  }

  void Update(const std::shared_ptr<const Spec>& spec) override {
    net::asio::post(executor_, [slot = slot_, spec] {
      if (*slot) (*slot)->Update(spec);
    });
  }

  void Finish() override { Release(&net::SandboxNetwork::Drain); }

 private:
  using Slot = std::shared_ptr<net::SandboxNetwork>;

  void Release(void (net::SandboxNetwork::*end)()) {
    if (std::exchange(released_, true)) return;
    net::asio::post(executor_, [slot = slot_, end] {
      if (const Slot network = std::move(*slot)) ((*network).*end)();
    });
  }

  net::Executor executor_;
  net::SandboxNetwork::Parts parts_;
  UniqueFd host_proxy_;
  std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
  bool released_ = false;
};

void RunNetworkThread(net::asio::io_context& loop) {
  // splice has no MSG_NOSIGNAL, and no handler may run in a helper that shares this memory.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  NameThisThread("network");
  while (!loop.stopped()) {
    try {
      loop.run();
    } catch (const std::exception& error) {
      spdlog::error("network: {}", Printable(error.what()));
    }
  }
}

}  // namespace

struct Network::State {
  net::asio::io_context loop{1};
  net::asio::executor_work_guard<net::asio::io_context::executor_type> work{loop.get_executor()};
  std::thread thread{RunNetworkThread, std::ref(loop)};
};

Network::Network(Approvals& approvals) : state_(std::make_unique<State>()), approvals_(approvals) {}

Network::~Network() {
  net::asio::post(state_->loop, [this] { state_->loop.stop(); });
  state_->thread.join();
}

std::unique_ptr<Companion> Network::Prepare(Preparation& preparation,
                                            std::shared_ptr<Interceptor> interceptor) {
  net::PlanNetwork(preparation);
  const Spec& spec = preparation.spec;
  if (preparation.describe_only) return nullptr;
  UniqueFd host_proxy;
  if (!spec.proxy_address.empty()) host_proxy = OpenProxyOnHost(spec.proxy_address);
  if (!IsRelayed(spec) && !interceptor && !host_proxy) return nullptr;
  return std::make_unique<NetworkCompanion>(
      state_->loop.get_executor(),
      net::SandboxNetwork::Parts{preparation.audit, approvals_, std::move(interceptor),
                                 preparation.scratch_directory, preparation.resumed,
                                 LoopbackKey(preparation)},
      std::move(host_proxy));
}

}  // namespace agentjail
