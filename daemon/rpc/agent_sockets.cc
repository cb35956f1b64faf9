#include "daemon/rpc/agent_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <thread>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/system.h"

namespace agentjail {
namespace {

using namespace std::chrono_literals;

// How long a connection may keep the daemon waiting for its next whole call. With others queued
// behind it, it has less, and less still if it has not said a word.
constexpr auto kCallerPatience = 10s;
constexpr auto kCrowdedPatience = 1s;
constexpr auto kSilentPatience = 100ms;

// What a connection costs on threads other than its own.
constexpr double kAcceptSeconds = 50e-6;

// What a call may add to the audit log, at least and at most.
constexpr size_t kRowOverheadBytes = 300;
constexpr size_t kLargestRowBytes = 128 << 10;

double ThreadCpuSeconds() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) * 1e-9;
}

}  // namespace

// One sandbox's listener, and what its connections share.
class AgentSockets::Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(AgentSockets& sockets, UniqueFd listener, std::string sandbox)
      : sockets_(sockets),
        sandbox_(std::move(sandbox)),
        throttle_(sockets.limits_),
        socket_(std::move(listener)) {}

  void Start() {
    const std::lock_guard lock(mutex_);
    Listen();
  }

  void Close() {
    throttle_.Close();
    const std::lock_guard lock(mutex_);
    watch_.reset();
    socket_.reset();
    for (const int connection : connections_) shutdown(connection, SHUT_RDWR);
  }

 private:
  friend class Connection;

  // Needs `mutex_`.
  void Listen() {
    if (watch_ || !socket_) return;
    watch_ = sockets_.loop_.WhenReadable(Duplicate(socket_.get()), [weak = weak_from_this()](int) {
      if (const auto served = weak.lock()) served->Accept();
    });
  }

  void Accept();

  void RemoveConnection(int connection) {
    const std::lock_guard lock(mutex_);
    connections_.erase(connection);
    try {
      Listen();
    } catch (const std::exception& error) {
      spdlog::error("{}: {}", sandbox_, error.what());  // The next to close tries again.
    }
  }

  bool IsCrowded() {
    const std::lock_guard lock(mutex_);
    return connections_.size() >= kMaxConnections;
  }

  void NoteThrottled() {
    std::unique_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (now < quiet_until_) return;
    quiet_until_ = now + 1min;
    lock.unlock();
    sockets_.handlers_.throttled(sandbox_);
  }

  AgentSockets& sockets_;
  const std::string sandbox_;
  Throttle throttle_;
  std::atomic<size_t> held_bytes_ = 0;

  std::mutex mutex_;
  UniqueFd socket_;
  EventLoop::Watch watch_;  // Absent while the sandbox has all the connections that it may.
  std::set<int> connections_;
  std::chrono::steady_clock::time_point quiet_until_;
};

// One connection. All its work, down to reading a byte, counts towards the sandbox's limits.
class AgentSockets::Connection {
 public:
  Connection(std::shared_ptr<Listener> served, UniqueFd socket)
      : listener_(std::move(served)), socket_(std::move(socket)) {}
  Connection(const Connection&) = delete;
  ~Connection() { listener_->RemoveConnection(socket_.get()); }

  void Serve() {
    paid_until_ = ThreadCpuSeconds() - kAcceptSeconds;
    caller_ = {listener_->sandbox_, std::max(0, PeerProcess(socket_.get()))};
    GrpcSession session(listener_->held_bytes_);
    for (bool present = true; present;) {
      present = session.NextCall() != nullptr || Await(POLLIN);
      const Throttle::Turn turn = listener_->throttle_.Begin();
      if (turn.number == 0) return;
      if (turn.delayed) listener_->NoteThrottled();
      Throttle::Cost cost;
      present = present && Step(session, cost);
      const std::string output = session.TakeOutput();
      const double now = ThreadCpuSeconds();
      cost.cpu_seconds = now - std::exchange(paid_until_, now);
      listener_->throttle_.End(turn, cost);
      present = present && Send(output) && (session.IsOpen() || session.NextCall() != nullptr);
    }
  }

 private:
  // Reads once, and answers one call at most. Returns whether the caller is still there.
  bool Step(GrpcSession& session, Throttle::Cost& cost) {
    if (session.NextCall() == nullptr) {
      char buffer[32 << 10];
      const ssize_t size = recv(socket_.get(), buffer, sizeof buffer, 0);
      if (size <= 0) return size == -1 && (errno == EAGAIN || errno == EINTR);
      has_spoken_ = true;
      session.Receive({buffer, static_cast<size_t>(size)});
    }
    if (const GrpcCall* call = session.NextCall()) {
      cost.audit_bytes =
          static_cast<double>(std::min(kRowOverheadBytes + call->message.size(), kLargestRowBytes));
      session.Answer(listener_->sockets_.handlers_.answer(caller_, *call));
      waited_ = {};
    }
    return true;
  }

  bool Send(std::string_view output) {
    while (!output.empty()) {
      const ssize_t sent = send(socket_.get(), output.data(), output.size(), MSG_NOSIGNAL);
      if (sent >= 0) {
        output.remove_prefix(sent);
      } else if ((errno != EAGAIN && errno != EINTR) || !Await(POLLOUT)) {
        return false;
      }
    }
    return true;
  }

  // False if the caller hung up or took too long.
  bool Await(short events) {
    while (waited_ < kCallerPatience) {
      pollfd watched{.fd = socket_.get(), .events = events};
      const auto began = std::chrono::steady_clock::now();
      const int ready = poll(&watched, 1, kSilentPatience.count());
      waited_ += std::chrono::steady_clock::now() - began;
      const bool slow = has_spoken_ ? waited_ >= kCrowdedPatience : ready == 0;
      if (slow && listener_->IsCrowded()) break;
      if (ready > 0) return (watched.revents & (POLLHUP | POLLERR)) == 0;
    }
    return false;
  }

  const std::shared_ptr<Listener> listener_;
  const UniqueFd socket_;
  AgentCaller caller_;
  double paid_until_ = 0;
  bool has_spoken_ = false;
  std::chrono::steady_clock::duration waited_{};  // For the caller, since its last whole call.
};

void AgentSockets::Listener::Accept() {
  std::unique_lock lock(mutex_);
  if (!watch_) return;
  UniqueFd connection = AcceptConnection(socket_.get(), Blocking::kNo);
  if (!connection) {
    const bool exhausted = errno == EMFILE || errno == ENFILE;
    lock.unlock();
    // The connection stays queued, and would be offered again at once.
    if (exhausted) std::this_thread::sleep_for(10ms);
    return;
  }
  connections_.insert(connection.get());
  if (connections_.size() >= kMaxConnections) watch_.reset();
  lock.unlock();
  sockets_.workers_.Run(
      [served = std::make_shared<Connection>(shared_from_this(), std::move(connection))] {
        try {
          served->Serve();
        } catch (const std::exception& error) {
          spdlog::error("an agent connection failed: {}", error.what());
        }
      });
}

AgentSockets::AgentSockets(Handlers handlers, const Throttle::Limits& limits)
    : handlers_(std::move(handlers)), limits_(limits) {}

AgentSockets::~AgentSockets() { Stop(); }

EventLoop::Watch AgentSockets::Open(UniqueFd listener, std::string sandbox) {
  Check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "configure a listener");
  const auto served = std::make_shared<Listener>(*this, std::move(listener), std::move(sandbox));
  served->Start();
  const std::lock_guard lock(mutex_);
  std::erase_if(listeners_, [](const std::weak_ptr<Listener>& each) { return each.expired(); });
  listeners_.push_back(served);
  return {served.get(), [served](void*) { served->Close(); }};
}

void AgentSockets::Close() {
  loop_.Stop();
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<Listener>& each : listeners_) {
    if (const auto served = each.lock()) served->Close();
  }
}

void AgentSockets::Stop() {
  Close();
  workers_.Stop();
}

}  // namespace agentjail
