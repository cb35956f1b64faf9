#include "client/rpc/connect.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "base/descriptors.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "client/rpc/upgrade.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

constexpr std::chrono::seconds kServicePatience(30);

DaemonConnection TryControl(const std::string& state) {
  DaemonConnection connection;
  try {
    // The control socket may be a service manager's, where a connection would start the daemon.
    // This one is there only while a daemon runs, and after it has written its token.
    if (!ConnectUnix(JoinPath(state, kHandoverSocket), SOCK_DGRAM)) return connection;
    connection.socket = ConnectUnix(JoinPath(state, kControlSocket), SOCK_STREAM);
  } catch (const std::system_error&) {
    EnsureStateDirectory(state);  // Its message has the remedy, if it is the cause.
    throw;
  }
  if (!connection.socket) return connection;
  const auto token = ReadFile(JoinPath(state, kControlToken), 1024);
  if (!token) return {};  // The daemon is on its way out.
  connection.token = Trim(*token);
  connection.reconnect = [state] {
    return ConnectUnix(JoinPath(state, kControlSocket), SOCK_STREAM);
  };
  return connection;
}

// Has a service manager start the daemon, if one listens on the control socket. The socket is empty
// if none does, or if it gives up.
DaemonConnection ActivateService(const std::string& state) {
  using std::chrono::steady_clock;
  const std::string path = JoinPath(state, kControlSocket);
  const auto deadline = steady_clock::now() + kServicePatience;
  while (const UniqueFd trigger = ConnectUnix(path, SOCK_STREAM)) {
    // A daemon speaks first. One that is on its way out may take this connection, hence the loop.
    for (pollfd answer{.fd = trigger.get(), .events = POLLIN}; steady_clock::now() < deadline;) {
      if (poll(&answer, 1, 1000) == 1) break;
    }
    if (steady_clock::now() >= deadline) {
      throw UserError("something listens on " + path +
                      ", but no daemon answers; see: systemctl --user status agentjail.service");
    }
    if (DaemonConnection connection = TryControl(state); connection.socket) return connection;
    usleep(10'000);
  }
  return {};
}

// The daemon outlives the caller, so it takes nothing of it: no terminal, signal state,
// descriptor or variable.
[[noreturn]] void BecomeDaemon(const std::string& program, const std::string& home, int errors) {
  setsid();
  if (fork() != 0) _exit(0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  dup2(errors, STDERR_FILENO);
  const int null = open("/dev/null", O_RDWR);
  dup2(null, STDIN_FILENO);
  dup2(null, STDOUT_FILENO);
  CloseFrom(STDERR_FILENO + 1);
  const std::vector<std::string> argv = {program};
  const std::vector<std::string> environment = {"HOME=" + home,
                                                "PATH=/usr/local/bin:/usr/bin:/bin"};
  execve(program.c_str(), ToPointers(argv).data(), ToPointers(environment).data());
  dprintf(STDERR_FILENO, "cannot run %s: %s; install agentjail again", program.c_str(),
          std::strerror(errno));
  _exit(1);
}

// The daemon closes its standard error once it serves. Returns what it wrote before that.
std::string StartDaemon(const std::string& home) {
  const std::string program = JoinPath(ProgramDirectory(), "agentjail-daemon");
  auto [reader, writer] = MakePipe();
  const pid_t child = Check(fork(), "fork");
  if (child == 0) BecomeDaemon(program, home, writer.get());
  writer.reset();
  waitpid(child, nullptr, 0);
  return std::string(Trim(ReadAll(reader.get(), 1 << 16, "the daemon's message")));
}

}  // namespace

DaemonConnection ConnectToRunningControl() { return TryControl(StateDirectory(HomeDirectory())); }

DaemonConnection ConnectToControl() {
  const std::string home = HomeDirectory();
  const std::string state = StateDirectory(home);
  HandOverIfOutdated(state);
  if (DaemonConnection connection = TryControl(state); connection.socket) return connection;
  if (InsideSandbox()) {
    throw UserError(
        "this needs the daemon's control socket, which no sandbox can reach; run it outside");
  }

  EnsureStateDirectory(state);
  if (DaemonConnection connection = ActivateService(state); connection.socket) return connection;
  const UniqueFd lock = Open(JoinPath(state, kStartLockFile), O_RDWR | O_CREAT, 0600);
  Check(flock(lock.get(), LOCK_EX), "lock", kStartLockFile);
  if (DaemonConnection connection = TryControl(state); connection.socket) return connection;
  const std::string complaint = StartDaemon(home);
  if (DaemonConnection connection = TryControl(state); connection.socket) return connection;
  // The manager may have begun to listen only now.
  if (DaemonConnection connection = ActivateService(state); connection.socket) return connection;
  throw UserError("the daemon did not start: " +
                  (complaint.empty() ? "see " + JoinPath(state, kLogFile) : complaint));
}

DaemonConnection ConnectToAgentSocket(const std::string& path) {
  const auto connect = [path] { return ConnectUnix(path, SOCK_STREAM); };
  DaemonConnection connection{.socket = connect(), .reconnect = connect};
  if (!connection.socket)
    throw DaemonUnreachable("no agentjail daemon listens on " + path +
                            "; if the daemon was stopped, this sandbox must be launched again");
  return connection;
}

void DescribeCaller(v1::Context& context) {
  context.set_directory(CurrentDirectory());
  for (char** entry = environ; *entry != nullptr; ++entry) context.add_environment(*entry);
}

}  // namespace agentjail
