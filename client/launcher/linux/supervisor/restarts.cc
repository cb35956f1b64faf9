#include "client/launcher/linux/supervisor/restarts.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/linux/held_calls.h"
#include "client/launcher/linux/supervisor/locate.h"

namespace agentjail::supervisor {

#ifdef __x86_64__

namespace {

Call CallIn(pid_t thread, const user_regs_struct& registers) {
  return Call::OfStoppedThread(
      thread, {.nr = static_cast<int>(registers.orig_rax),
               .args = {registers.rdi, registers.rsi, registers.rdx, registers.r10}});
}

bool IsInMask(const Call& call, std::string_view mask, int number) {
  return ((ProcField(call.Proc("status"), mask, 16) >> (number - 1)) & 1) != 0;
}

// The kernel drops such a signal when it is sent, unless the process is traced.
bool IsIgnored(const Call& call, int number) {
  const bool by_default =
      number == SIGCHLD || number == SIGWINCH || number == SIGURG || number == SIGCONT;
  return by_default ? !IsInMask(call, "SigCgt", number) : IsInMask(call, "SigIgn", number);
}

bool OpensFifo(const Call& call, int start, int text, int flags) try {
  if ((flags & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_RDWR)) != 0) return false;
  return TypeAt(Locate(call, start, call.ReadText(text), /*follow=*/true)) == S_IFIFO;
} catch (const std::system_error&) {
  return false;
}

// Whether the call can only have been waiting for the supervisor to pick it up.
bool WaitedOnlyForSupervisor(const Call& call) {
  switch (call.number()) {
    // clang-format off
    case SYS_openat: return !OpensFifo(call, call.Int(0), 1, call.Int(2));
    case SYS_open: return !OpensFifo(call, AT_FDCWD, 0, call.Int(1));
    case SYS_creat: return !OpensFifo(call, AT_FDCWD, 0, O_WRONLY);
    case SYS_fcntl: return call.Int(1) == F_SETOWN;
    case SYS_prlimit64: case SYS_prctl: case SYS_rt_sigaction: case SYS_ptrace: return true;
    // clang-format on
    default:
      return std::ranges::count(kHeldCalls, call.number()) > 0 ||
             std::ranges::count(kHeldSignalCalls, call.number()) > 0;
  }
}

bool MayWaitInHelper(const Call& call) {
  const int number = call.number();
  return number == SYS_connect || number == SYS_openat || number == SYS_open || number == SYS_creat;
}

// The kernel never restarts these. With a time limit, a restart would begin it anew.
bool WaitsWithoutLimit(const Call& call) {
  switch (call.number()) {
    // clang-format off
    case SYS_epoll_wait: case SYS_epoll_pwait: return call.Int(3) < 0;
    case SYS_epoll_pwait2: case SYS_semtimedop: return call.Word(3) == 0;
    case SYS_rt_sigtimedwait: return call.Word(2) == 0;
    case SYS_semop: return true;
    default: return false;
      // clang-format on
  }
}

bool IsCutShort(const Call& call, long result, int number) {
  const bool moves_all =
      call.number() == SYS_write || call.number() == SYS_sendto ||
      (call.number() == SYS_recvfrom && (call.Int(3) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
  const bool raised_by_call = number == SIGPIPE || number == SIGXFSZ;
  return moves_all && !raised_by_call && result > 0 && static_cast<uint64_t>(result) < call.Word(2);
}

}  // namespace

bool Restarts::AtStop(pid_t thread, int number, bool stays) {
  EndTransfer(thread);
  user_regs_struct registers{};
  if (number == 0 || ptrace(PTRACE_GETREGS, thread, nullptr, &registers) == -1) return false;
  const Call call = CallIn(thread, registers);
  const auto result = static_cast<long>(registers.rax);
  const auto restart = [&](long how) {
    registers.rax = -how;
    ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
  };

  if (result == -kRestartIfAsked && WaitedOnlyForSupervisor(call)) {
    restart(kRestartAlways);
  } else if (result == -kRestartIfUnhandled && MayWaitInHelper(call)) {
    if (IsInMask(call, "SigCgt", number)) restart(kRestartIfAsked);  // See Call::AnswerLater.
  } else if (result == -EINTR && WaitsWithoutLimit(call) && IsIgnored(call, number)) {
    restart(kRestartIfUnhandled);
  } else if (stays && IsCutShort(call, result, number) && IsIgnored(call, number)) {
    transfers_[thread] = {registers};
    registers.rsi += result;
    registers.rdx -= result;
    restart(kRestartAlways);
    return true;
  }
  return false;
}

bool Restarts::AtCall(pid_t thread) {
  const auto transfer = transfers_.find(thread);
  if (transfer != transfers_.end() && !std::exchange(transfer->second.entered, true)) return true;
  EndTransfer(thread);
  return false;
}

// The caller finds its arguments as it gave them, and the sum of both parts as the result.
void Restarts::EndTransfer(pid_t thread) {
  const auto transfer = transfers_.extract(thread);
  user_regs_struct now{};
  if (!transfer || ptrace(PTRACE_GETREGS, thread, nullptr, &now) == -1) return;
  auto [registers, entered] = transfer.mapped();
  if (now.orig_rax == SYS_execve || now.orig_rax == SYS_execveat) return;  // By another thread.
  if (entered && static_cast<long>(now.rax) > 0) registers.rax += now.rax;
  // At the entry of the second part, this makes the kernel skip it.
  if (!entered && static_cast<long>(now.rax) == -ENOSYS) registers.orig_rax = ~0ULL;
  ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
}

#else  // Other processors settle the restart before the tracer sees the signal.

bool Restarts::AtStop(pid_t, int, bool) { return false; }
bool Restarts::AtCall(pid_t) { return false; }

#endif

}  // namespace agentjail::supervisor
