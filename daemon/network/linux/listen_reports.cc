#include "daemon/network/listen_reports.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/files.h"
#include "daemon/network/sockets.h"

namespace agentjail::net {
namespace {

constexpr auto kListenSettleTime = std::chrono::milliseconds(20);

// A notification names a thread, and before Linux 6.9 a pidfd names only a process.
UniqueFd OpenProcessOf(pid_t thread) {
  UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, thread, 0)));
  if (process) return process;
  try {
    const std::string status =
        ReadFile("/proc/" + std::to_string(thread) + "/status", 65536).value_or("");
    const size_t field = status.find("\nTgid:");
    if (field == status.npos) return {};
    const pid_t leader = std::stoi(status.substr(field + 6));
    return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, leader, 0)));
  } catch (const std::exception&) {
    return {};
  }
}

UniqueFd BorrowSocket(int notifications, const seccomp_notif& call) {
  const UniqueFd process = OpenProcessOf(static_cast<pid_t>(call.pid));
  // While the call still waits, its process ID cannot have gone to another.
  if (!process || ioctl(notifications, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) != 0) return {};
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), call.data.args[0], 0)));
}

// Listening twice is harmless, and the daemon has no more right to it than the caller.
bool ListenEarly(const UniqueFd& socket, int backlog) {
  const int domain = GetOption(socket.get(), SOL_SOCKET, SO_DOMAIN);
  return (domain == AF_INET || domain == AF_INET6) && listen(socket.get(), backlog) == 0;
}

}  // namespace

Task<> ServeListenReports(UniqueFd notifications, std::function<void()> on_listen) {
  const Executor executor = co_await asio::this_coro::executor;
  Descriptor descriptor(executor, notifications.get());
  const int fd = notifications.release();
  while (true) {
    co_await Readable(descriptor);
    // The ioctl blocks when nothing waits, whatever the descriptor's flags.
    pollfd state{fd, POLLIN, 0};
    poll(&state, 1, 0);
    if ((state.revents & POLLHUP) != 0) break;
    seccomp_notif call{};
    if ((state.revents & POLLIN) == 0 || ioctl(fd, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;

    UniqueFd socket = BorrowSocket(fd, call);
    const bool borrowed = static_cast<bool>(socket);
    const bool listening = borrowed && ListenEarly(socket, static_cast<int>(call.data.args[1]));
    socket.reset();
    if (listening) on_listen();
    seccomp_notif_resp reply{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    if (!borrowed) {
      // Where ptrace is forbidden outright, the port is published a moment late.
      co_await Sleep(kListenSettleTime);
      on_listen();
    }
  }
}

}  // namespace agentjail::net
