#include "daemon/outside/outside.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/text.h"
#include "daemon/approvals/approvals.h"
#include "daemon/outside/caller.h"
#include "daemon/outside/clipboard.h"
#include "daemon/outside/commands.h"
#include "daemon/outside/wiring.h"

namespace agentjail {
namespace {

constexpr char kOutsideListener[] = "outside";
constexpr std::ptrdiff_t kMaxOutsideConnections = 64;

void Dispatch(outside::Caller& caller, const v1::OutsideRequest& request) {
  if (request.has_bypass()) return outside::RunBypass(caller, request.bypass());
  if (request.has_server()) return outside::RunServer(caller, request.server());
  if (request.has_clipboard()) return outside::ReadClipboard(caller, request.clipboard());
  throw UserError("the daemon is older than this command; run: agentjailctl daemon restart");
}

}  // namespace

// One sandbox, as its connections' threads see it.
struct Outside::Current {
  std::shared_ptr<const Spec> Get() {
    const std::lock_guard lock(mutex);
    return spec;
  }

  std::mutex mutex;
  std::shared_ptr<const Spec> spec;
  UniqueFd users;  // Its user namespace.
};

struct Outside::Connection {
  std::string session;
  UniqueFd socket;
  std::atomic<bool> done = false;
  std::jthread thread;
};

class Outside::SandboxListener : public Companion {
 public:
  explicit SandboxListener(Outside& outside) : outside_(outside) {}

  void Start(const std::shared_ptr<const Spec>& spec, const Descriptors& descriptors) override {
    Update(spec);
    const auto listener = descriptors.find(kOutsideListener);
    const auto users = descriptors.find(kUserNamespace);
    if (listener == descriptors.end()) return;
    if (users != descriptors.end()) current_->users = Duplicate(users->second.get());
    Check(fcntl(listener->second.get(), F_SETFL, O_NONBLOCK), "configure a listener");
    watch_ = outside_.loop_.WhenReadable(
        Duplicate(listener->second.get()),
        [&outside = outside_, current = current_](int fd) { outside.Accept(fd, current); });
  }

  void Update(const std::shared_ptr<const Spec>& spec) override {
    const std::lock_guard lock(current_->mutex);
    current_->spec = spec;
  }

  void Finish() override {
    watch_.reset();
    if (const auto spec = current_->Get()) outside_.approvals_.EndSession(spec->id);
  }

 private:
  Outside& outside_;
  std::shared_ptr<Current> current_ = std::make_shared<Current>();
  EventLoop::Watch watch_;
};

Outside::Outside(EventLoop& loop, Approvals& approvals, const Host& host, AuditSink& audit)
    : loop_(loop), approvals_(approvals), host_(host), audit_(audit), stopping_(MakeBell()) {}

Outside::~Outside() {
  RingBell(stopping_.get());
  connections_.clear();
}

std::unique_ptr<Companion> Outside::Prepare(Preparation& preparation) {
  Spec& spec = preparation.spec;
  if (spec.tier != Tier::kNone) {
    spec.listeners.push_back(
        {.name = kOutsideListener, .kind = Listener::Kind::kUnix, .address = kOutsideSocket});
    outside::WireUp(preparation);
  }
  return preparation.describe_only ? nullptr : std::make_unique<SandboxListener>(*this);
}

void Outside::Accept(int listener, const std::shared_ptr<Current>& current) {
  UniqueFd socket = AcceptConnection(listener);
  if (!socket) return;
  const std::string session = current->Get()->id;
  const std::lock_guard lock(mutex_);
  connections_.remove_if([](const Connection& each) { return each.done.load(); });
  if (std::ranges::count(connections_, session, &Connection::session) >= kMaxOutsideConnections) {
    OutsideChannel channel(std::move(socket), 0);
    return outside::SendFailure(channel, kNotRunStatus,
                                "a sandbox may have " + std::to_string(kMaxOutsideConnections) +
                                    " commands outside at once; wait for some to end");
  }
  Connection& connection = connections_.emplace_back();
  connection.session = session;
  connection.socket = std::move(socket);
  connection.thread = std::jthread([this, &connection, current] {
    Serve(connection, current);
    connection.done = true;
  });
}

void Outside::Serve(Connection& connection, const std::shared_ptr<Current>& current) {
  outside::Caller caller{.channel = {std::move(connection.socket), 4 * kMaxBypassBytes},
                         .spec = [current] { return current->Get(); },
                         .approvals = approvals_,
                         .host = host_,
                         .audit = audit_,
                         .stopping = stopping_.get()};
  try {
    const std::optional<v1::OutsideRequest> request = caller.ReadRequest();
    if (!request) return;
    // Without namespaces, a nested sandbox cannot reach this socket at all.
    if (HasMounts(current->Get()->tier)) caller.RequireSandboxItself(current->users.get());
    Dispatch(caller, *request);
  } catch (const outside::CannotRun& error) {
    outside::SendFailure(caller.channel, error.status(), error.what());
  } catch (const UserError& error) {
    outside::SendFailure(caller.channel, kNotRunStatus, error.what());
  } catch (const std::exception& error) {
    spdlog::warn("{}: {}", connection.session, Printable(error.what()));
    outside::SendFailure(caller.channel, kNotRunStatus, error.what());
  }
}

}  // namespace agentjail
