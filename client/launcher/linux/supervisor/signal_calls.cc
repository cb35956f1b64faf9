#include "client/launcher/linux/supervisor/signal_calls.h"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "client/launcher/linux/supervisor/family.h"

namespace agentjail::supervisor {
namespace {

// A process or group that a member of the domain leads is the domain's own.
void LeaveIfInside(const Call& call, pid_t target, pid_t root) {
  if (target != 0 && !IsDescendant(target, root)) {
    Refuse(kill(target, 0) == -1 && errno == ESRCH ? ESRCH : EPERM);
  }
  call.LeaveToKernel();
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
  // Before Linux 5.19 the signal would interrupt the call, which would then start again.
  call.Return(0);
  if (includes_caller) kill(caller, number);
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
    case SYS_fcntl:  // F_SETOWN, which names who gets SIGIO.
      LeaveIfInside(call, std::abs(call.Int(2)), root);
      return true;
    default:
      return false;
  }
}

}  // namespace agentjail::supervisor
