#include "client/launcher/linux/supervisor/signal_calls.h"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "base/path.h"
#include "client/launcher/linux/supervisor/family.h"
#include "client/launcher/linux/supervisor/locate.h"

namespace agentjail::supervisor {
namespace {

// A process or group that a member of the domain leads is the domain's own.
void LeaveIfInside(const Call& call, pid_t target, pid_t root) {
  if (target != 0 && target != call.thread() && !IsDescendant(target, root)) {
    Refuse(kill(target, 0) == -1 && errno == ESRCH ? ESRCH : EPERM);
  }
  call.LeaveToKernel();
}

// The signal is there before the call returns, except on kernels where it would interrupt it.
void SignalCaller(const Call& call, int number) {
  if (number < 0 || number >= NSIG) Refuse(EINVAL);
  const pid_t caller = call.Process();
  const bool interrupts = KernelIsBefore(5, 19);
  if (!interrupts) kill(caller, number);
  call.Return(0);
  if (interrupts) kill(caller, number);
}

// The launcher's group may hold the user's own processes too, so each member is signalled apart.
void SignalMany(const Call& call, pid_t target, int number, pid_t root) {
  const pid_t group = target == 0 ? getpgid(call.thread()) : -target;
  if (target != -1 && IsDescendant(group, root)) return call.LeaveToKernel();
  const pid_t caller = call.Process();
  std::vector<pid_t> members = Descendants(root);
  std::erase_if(members, [&](pid_t process) {
    return target == -1 ? process == caller : getpgid(process) != group;
  });
  if (members.empty()) Refuse(ESRCH);
  const bool includes_caller = std::erase(members, caller) > 0;
  for (const pid_t process : members) kill(process, number);
  if (includes_caller) return SignalCaller(call, number);
  call.Return(0);
}

// The process that a pidfd, or a directory in /proc, stands for.
pid_t ProcessOfDescriptor(const Call& call, int fd) {
  const std::string link = call.DescriptorLink(fd);
  const std::string path = PathOfLink(link);
  const bool is_directory = ParentOf(path) == "/proc";
  if (!is_directory && path.find("pidfd") == path.npos) Refuse(EBADF);
  const long process =
      ProcField(is_directory ? link + "/status" : call.Proc("fdinfo/" + std::to_string(fd)), "Pid");
  if (process <= 0) Refuse(ESRCH);
  return static_cast<pid_t>(process);
}

// The kernel would read the descriptor again, so the supervisor sends the signal itself.
void SignalByDescriptor(const Call& call, pid_t root) {
  const pid_t target = ProcessOfDescriptor(call, call.Int(0));
  if (call.Word(2) != 0 || call.Int(3) != 0) Refuse(EINVAL);  // Details, or flags of Linux 6.9.
  if (!IsDescendant(target, root)) Refuse(EPERM);
  if (target == call.Process()) return SignalCaller(call, call.Int(1));
  call.Return(Require(kill(target, call.Int(1))));
}

}  // namespace

bool ServeSignalCall(const Call& call, const Rights& rights) {
  const pid_t root = rights.domains()[0]->root;
  switch (call.number()) {
    case SYS_kill:
      if (call.Int(0) <= 0) {
        SignalMany(call, call.Int(0), call.Int(1), root);
        return true;
      }
      [[fallthrough]];
    case SYS_tkill:
    case SYS_tgkill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_prlimit64:
      LeaveIfInside(call, call.Int(0), root);
      return true;
    case SYS_pidfd_send_signal:
      SignalByDescriptor(call, root);
      return true;
    case SYS_fcntl:  // F_SETOWN, which names who gets SIGIO.
      LeaveIfInside(call, std::abs(call.Int(2)), root);
      return true;
    default:
      return false;
  }
}

}  // namespace agentjail::supervisor
