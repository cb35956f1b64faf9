#include "client/ctl/pod/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <list>
#include <thread>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/session_log.h"
#include "base/unix_socket.h"
#include "client/ctl/pod/command.h"
#include "client/ctl/pod/frames.h"
#include "client/ctl/pod/idleness.h"
#include "client/ctl/pod/scrollback.h"
#include "client/rpc/connect.h"
#include "proto/control.pb.h"

namespace agentjail::pod {
namespace {

using std::chrono::seconds;

constexpr seconds kWaitForOrders(120);
constexpr seconds kWaitForSlowCaller(30);  // Its network may be gone, and the work must go on.
constexpr seconds kUntilHangUp(3);
constexpr seconds kUntilKill(5);

std::string ServerSocket() { return JoinPath(kRuntime, "server.sock"); }

v1::PodFrame StatusFrame(int status) {
  v1::PodFrame frame;
  frame.set_exit_status(status);
  return frame;
}

// The node takes a moment to report that the pod runs, and a resumed session's daemon can use it.
void StartDaemonEarly() {
  const bool has_run_before = access(LogPath().c_str(), F_OK) == 0;
  if (!has_run_before) return;
  try {
    v1::StatusReply status;
    CallDaemon(ConnectToControl(), "/agentjail.v1.Control/Status", v1::Context(), status,
               kUntilKill);
  } catch (const std::exception&) {  // The launch tries again, and has someone to tell.
  }
}

// The daemon saves the agent's settings and login when a sandbox has ended.
void AwaitDaemon() {
  try {
    for (const auto end = Clock::now() + kUntilKill; Clock::now() < end;) {
      const DaemonConnection daemon = ConnectToRunningControl();
      if (!daemon.socket) return;
      v1::StatusReply status;
      CallDaemon(daemon, "/agentjail.v1.Control/Status", v1::Context(), status, kUntilKill);
      if (status.sandboxes().empty()) {
        CallDaemon(ConnectToRunningControl(), "/agentjail.v1.Control/Shutdown",
                   v1::ShutdownRequest(), status, kUntilKill);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  } catch (const DaemonUnreachable&) {
    return;  // It has gone.
  }
}

struct Connection {
  void Send(const v1::PodFrame& frame) {
    if (unsent.empty()) last_progress = Clock::now();
    unsent += EncodeFrame(frame);
  }

  UniqueFd socket;
  FrameReader frames;
  std::string unsent;
  Clock::time_point last_progress;
  bool attached = false;
  bool gives_input = false;  // The command's pipe ends with it.
};

class Server {
 public:
  explicit Server(seconds idle_limit) : idleness_(idle_limit) {
    sigset_t awaited;
    sigemptyset(&awaited);
    for (const int number : {SIGCHLD, SIGTERM}) sigaddset(&awaited, number);
    sigprocmask(SIG_BLOCK, &awaited, nullptr);
    signals_ = OpenSignals(awaited);
    signal(SIGPIPE, SIG_IGN);
    listener_ = ListenUnix(ServerSocket(), SOCK_STREAM);
  }

  void Run() {
    StartDaemonEarly();
    while (!IsDone()) {
      Step();
      if (!connections_.empty()) last_caller_ = Clock::now();
      if (command_.pid == 0) continue;
      if (!stop_began_ && idleness_.IsPastLimit()) {
        Tell("stopping, since the session was idle for cloud.idle_minutes");
        Stop();
      }
      if (stop_began_) PressOn();
    }
    listener_.reset();
    AwaitDaemon();
  }

 private:
  bool IsDone() const {
    if (command_.pid != 0) return false;
    const auto waits = [](const Connection& connection) { return !connection.unsent.empty(); };
    if (stop_began_) return std::ranges::none_of(connections_, waits);
    return connections_.empty() && (ending_ || Clock::now() - last_caller_ > kWaitForOrders);
  }

  void Step() {
    const bool held_back = std::ranges::any_of(connections_, [](const Connection& connection) {
      return connection.unsent.size() > kMaxUnsentBytes;
    });
    std::vector<pollfd> watched = {{signals_.get(), POLLIN},
                                   {listener_.get(), POLLIN},
                                   {input_.empty() ? -1 : command_.input.get(), POLLOUT},
                                   {held_back ? -1 : command_.outputs[0].get(), POLLIN},
                                   {held_back ? -1 : command_.outputs[1].get(), POLLIN}};
    for (const Connection& connection : connections_) {
      const int reading = connection.attached && input_.size() > kMaxUnsentBytes ? 0 : POLLIN;
      const int writing = connection.unsent.empty() ? 0 : POLLOUT;
      watched.push_back({connection.socket.get(), static_cast<short>(reading | writing)});
    }
    poll(watched.data(), watched.size(), /*timeout=*/500);

    auto next = watched.begin() + 5;
    connections_.remove_if([&](Connection& connection) {
      const bool stays = Attend(connection, (next++)->revents);
      input_ended_ |= !stays && connection.gives_input;
      return !stays;
    });
    if (watched[2].revents != 0 && !WriteSome(command_.input.get(), input_)) input_.clear();
    if (input_ended_ && input_.empty()) command_.input.reset();
    for (const int stream : {0, 1}) {
      if (watched[3 + stream].revents != 0) PassOutput(stream);
    }
    if (watched[1].revents != 0) {
      connections_.push_back({.socket = AcceptConnection(listener_.get(), Blocking::kNo)});
    }
    if (watched[0].revents != 0) ReadSignal(signals_.get()) == SIGTERM ? Stop() : Reap();
  }

  // Returns whether the connection stays.
  bool Attend(Connection& connection, int events) {
    if ((events & POLLOUT) != 0) {
      if (!WriteSome(connection.socket.get(), connection.unsent)) return false;
      connection.last_progress = Clock::now();
    }
    if ((events & ~POLLOUT) != 0) {
      const std::optional<std::string> bytes = ReadSome(connection.socket.get());
      if (!bytes) return false;
      connection.frames.Add(*bytes);
      try {
        while (const auto frame = connection.frames.Next()) Obey(connection, *frame);
      } catch (const UserError&) {
        return false;
      }
    }
    return connection.socket && (connection.unsent.empty() ||
                                 Clock::now() - connection.last_progress < kWaitForSlowCaller);
  }

  void Obey(Connection& connection, const v1::PodFrame& frame) {
    idleness_.NoteActivity();
    if (frame.has_start() || frame.has_attach() || frame.has_release()) {
      return Answer(connection, frame);
    }
    if (frame.has_resize()) command_.Resize(frame.resize());
    if (frame.interrupt()) command_.Signal(SIGINT);
    if (command_.input && (command_.in_terminal || connection.gives_input)) input_ += frame.input();
    input_ended_ |= frame.input_ended() && connection.gives_input;
  }

  void Answer(Connection& connection, const v1::PodFrame& request) {
    const bool running = command_.pid != 0;
    // With no command to attach to, a pod that another caller is only reading from stays.
    if (!running && !request.has_start()) ending_ |= connections_.size() == 1;
    v1::PodFrame answer;
    const bool needed_by_others = request.has_release() && connections_.size() > 1;
    if (ending_ && !needed_by_others) {
      answer.set_ending(true);
    } else if (request.has_start() && !running) {
      return Start(connection, request.start());
    } else if (request.has_attach() && running) {
      return Attach(connection, request.attach());
    } else {
      answer.set_in_use(true);
    }
    connection.Send(answer);
  }

  void Start(Connection& connection, const v1::PodOrders& orders) {
    v1::PodFrame answer;
    try {
      command_ = Command::Start(orders);
    } catch (const std::exception& error) {
      const auto* refusal = dynamic_cast<const Refusal*>(&error);
      answer.set_refusal(error.what());
      connection.Send(answer);
      return connection.Send(StatusFrame(refusal != nullptr ? refusal->status : 1));
    }
    // On a full volume the output is still passed on.
    try {
      log_.emplace(LogPath());
    } catch (const std::system_error&) {  // A full volume must not keep the command from running.
    }
    connection.attached = !orders.detach();
    connection.gives_input = !command_.in_terminal;
    answer.set_running_in_terminal(command_.in_terminal);
    connection.Send(answer);
  }

  void Attach(Connection& connection, const v1::PodWindow& window) {
    connection.attached = true;
    v1::PodFrame frame;
    frame.set_running_in_terminal(command_.in_terminal);
    connection.Send(frame);
    frame.set_output(scrollback_.Replay());
    connection.Send(frame);
    command_.Resize(window);
    if (command_.in_terminal) command_.Signal(SIGWINCH);
  }

  // Returns whether there was any.
  bool PassOutput(int stream) {
    std::optional<std::string> bytes = ReadSome(command_.outputs[stream].get());
    if (!bytes) command_.outputs[stream].reset();
    if (!bytes || bytes->empty()) return false;
    idleness_.NoteActivity();
    Publish(stream, std::move(*bytes));
    return true;
  }

  void Publish(int stream, std::string bytes) {
    scrollback_.Add(bytes);
    v1::PodFrame frame;
    stream == 0 ? frame.set_output(bytes) : frame.set_errors(bytes);
    Broadcast(frame);
    if (!command_.in_terminal && log_) log_->Add(bytes);
  }

  void Tell(const std::string& message) {
    Publish(1, "agentjail: " + message + (command_.in_terminal ? "\r\n" : "\n"));
  }

  void Broadcast(const v1::PodFrame& frame) {
    for (Connection& connection : connections_) {
      if (connection.attached) connection.Send(frame);
    }
  }

  void Stop() {
    if (stop_began_) return;
    stop_began_ = Clock::now();
    ending_ = true;
    command_.Signal(SIGTERM);
  }

  void PressOn() const {
    const Clock::duration passed = Clock::now() - stop_began_.value_or(Clock::now());
    if (passed > kUntilHangUp) command_.Signal(passed > kUntilKill ? SIGKILL : SIGHUP);
  }

  // As the first process, it inherits every orphan.
  void Reap() {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child != command_.pid) continue;
      for (const int stream : {0, 1}) {
        // What is in the pipe counts, but a process that is left may write for ever.
        for (int blocks = 0; blocks < 32 && PassOutput(stream);) ++blocks;
      }
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      if (code != 0 && !stop_began_ && std::ranges::none_of(connections_, &Connection::attached)) {
        Tell("the command ended with status " + std::to_string(code));
      }
      Broadcast(StatusFrame(code));
      command_ = {};
      ending_ = true;
    }
  }

  UniqueFd signals_;
  UniqueFd listener_;
  std::optional<SessionLogWriter> log_;
  std::list<Connection> connections_;
  Command command_;
  std::string input_;
  bool input_ended_ = false;
  Scrollback scrollback_;
  Idleness idleness_;
  Clock::time_point last_caller_ = Clock::now();
  std::optional<Clock::time_point> stop_began_;
  bool ending_ = false;
};

}  // namespace

int Serve(seconds idle_limit) {
  Server(idle_limit).Run();
  return 0;
}

// A container counts as running before its process has begun to listen.
UniqueFd ConnectToServer() {
  for (const auto end = Clock::now() + seconds(30); Clock::now() < end;) {
    if (UniqueFd server = ConnectUnix(ServerSocket(), SOCK_STREAM)) return server;
    const bool had_begun = access(ServerSocket().c_str(), F_OK) == 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(had_begun ? 200 : 10));
    if (had_begun) return ConnectUnix(ServerSocket(), SOCK_STREAM);
  }
  return {};
}

std::string LogPath() { return JoinPath(kRecords, "log"); }

}  // namespace agentjail::pod
