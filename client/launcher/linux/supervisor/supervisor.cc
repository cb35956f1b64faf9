#include "client/launcher/linux/supervisor/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/supervision.h"
#include "base/unix_socket.h"
#include "client/launcher/linux/supervisor/family.h"
#include "client/launcher/linux/supervisor/file_calls.h"
#include "client/launcher/linux/supervisor/signal_calls.h"
#include "client/launcher/linux/supervisor/tracer.h"
#include "client/launcher/linux/thin_parent.h"

namespace agentjail::supervisor {
namespace {

// SECCOMP_IOCTL_NOTIF_SET_FLAGS, from Linux 6.6: caller and supervisor take turns on one processor.
constexpr unsigned long kSetListenerFlags = SECCOMP_IOW(4, uint64_t);
constexpr unsigned long kWakeInTurn = 1;

constexpr size_t kMaxMissedResults = 1024;  // A caller that was killed never comes back.

class Services {
 public:
  Services(const v1::Confinement& confinement, RelayPort relay, UniqueFd listener)
      : listener_(std::move(listener)), domains_(confinement), sockets_(confinement, relay) {
    ioctl(listener_.get(), kSetListenerFlags, kWakeInTurn);
  }

  int listener() const { return listener_.get(); }
  Tracer& tracer() { return tracer_; }

  void ServeNext() {
    seccomp_notif notice{};
    if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) == -1) return;
    const Call call(listener_.get(), notice);
    try {
      const auto earlier = missed_.extract(call.thread());
      if (!earlier || !call.AnswerIfRestartOf(earlier.mapped())) {
        for (int attempt = 1; !Serve(call); ++attempt) {
          if (attempt == kMaxAttempts) Refuse(EAGAIN);
        }
      }
    } catch (const std::system_error& error) {
      call.Fail(error.code().value());
    } catch (const std::exception&) {
      call.Fail(EIO);
    }
    if (!call.MissedItsResult()) return;
    if (missed_.size() >= kMaxMissedResults) missed_.erase(missed_.begin());
    missed_.emplace(call.thread(), call);
  }

  // Returns in how many milliseconds to do so again, or -1.
  int Tidy() { return sockets_.Tidy(); }
  void CleanUp() { shared_.RemoveAll(); }

 private:
  // Returns false if the call must be looked at anew.
  bool Serve(const Call& call) try {
    if (tracer_.Serve(call)) return true;
    const Rights rights = domains_.Of(call);
    if (call.number() == SYS_prctl) {
      domains_.Narrow(call);
    } else if (!ServeFileCall(call, rights, shared_) && !ServeMetadataCall(call, rights, shared_) &&
               !sockets_.Serve(call, rights) && !ServeSignalCall(call, rights)) {
      call.Fail(ENOSYS);
    }
    return true;
  } catch (const PlaceChanged&) {
    return false;
  }

  UniqueFd listener_;
  Domains domains_;
  SocketCalls sockets_;
  OwnSharedMemory shared_;
  Tracer tracer_;
  std::map<pid_t, Call> missed_;  // By thread.
};

// The process between the launcher's and the command's.
class Subreaper {
 public:
  // Returns in the child; the launcher's own process never does.
  Subreaper() {
    Pipe pipe = MakePipe();
    reports_ = std::move(pipe.writer);
    if (const pid_t child = Check(fork(), "fork"); child != 0) {
      reports_.reset();
      parent_.StandInThrough(std::move(pipe.reader), child);
    }
    Check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
  }

  // Returns whether this is the command's process.
  bool ForkCommand() {
    command_ = Check(fork(), "fork");
    if (command_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      parent_.RestoreSignals();
      return true;
    }
    setpgid(0, 0);  // What stops or kills the command's whole group must leave its subreaper.
    Report(command_);
    return false;
  }

  [[noreturn]] void Keep(Services* services) {
    const int listener = services != nullptr ? services->listener() : -1;
    CloseAllBut({reports_.get(), listener});
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    pollfd watched[] = {{signalfd(-1, &child_ended, SFD_NONBLOCK), POLLIN},
                        {reports_.get(), 0},
                        {listener, POLLIN}};
    std::optional<int> status;
    while (!status && watched[1].revents == 0) {
      const int timeout = services != nullptr ? services->Tidy() : -1;
      if (poll(watched, std::size(watched), timeout) == -1) continue;
      if ((watched[2].revents & POLLIN) != 0 && services != nullptr) services->ServeNext();
      if ((watched[2].revents & POLLHUP) != 0) watched[2].fd = -1;
      if (watched[0].revents != 0) status = Reap(watched[0].fd, services);
    }
    EndDescendants();
    if (services != nullptr) services->CleanUp();
    if (status) Report(*status);
    _exit(0);
  }

 private:
  void Report(int value) const {
    if (write(reports_.get(), &value, sizeof value) == -1) return;  // The launcher is gone.
  }

  // The command's wait status, once it has ended.
  std::optional<int> Reap(int signals, Services* services) const {
    signalfd_siginfo ignored{};
    if (read(signals, &ignored, sizeof ignored) == -1) return std::nullopt;
    // All are collected first, or a thread that stops again and again would keep the rest waiting.
    std::vector<siginfo_t> changes;
    for (siginfo_t child{};
         waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | __WALL) == 0 && child.si_pid != 0;
         child = {}) {
      changes.push_back(child);
    }
    for (const siginfo_t& child : changes) {
      int stop = 0;
      if (child.si_code == CLD_TRAPPED) {
        if (services != nullptr) stop = services->tracer().Resume(child.si_pid, child.si_status);
      } else if (child.si_code == CLD_STOPPED) {
        stop = child.si_status;
      } else if (child.si_pid == command_) {
        return child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : child.si_status;
      } else if (services != nullptr) {
        services->tracer().Forget(child.si_pid);
      }
      if (stop != 0 && child.si_pid == command_) Report(W_STOPCODE(stop));
    }
    return std::nullopt;
  }

  ThinParent parent_;
  pid_t command_ = 0;
  UniqueFd reports_;
};

// Empty if the supervisor can read the arguments of that process's calls.
std::string WhyCannotRead(pid_t process) {
  if (UniqueFd(open(("/proc/" + std::to_string(process) + "/mem").c_str(), O_RDONLY | O_CLOEXEC))) {
    return "";
  }
  return std::string("the supervisor cannot read its child's memory (") + std::strerror(errno) +
         "); set the sysctl kernel.yama.ptrace_scope to 1, or allow user namespaces";
}

}  // namespace

void ContinueSupervised(const v1::Confinement& confinement, RelayPort relay,
                        const std::function<void()>& before_fork,
                        const std::function<UniqueFd()>& confine) {
  Subreaper subreaper;
  before_fork();
  auto [ours, commands] = MakeSocketPair(SOCK_SEQPACKET);
  if (subreaper.ForkCommand()) {
    ours.reset();
    const UniqueFd listener = confine();
    SendParcel(commands.get(), std::to_string(getpid()), std::vector{listener.get()});
    const std::optional<Parcel> answer = ReceiveParcel(commands.get());
    if (!answer) throw UserError("the supervisor ended");
    if (answer->data != "ok") throw UserError(answer->data);
    return;
  }

  commands.reset();
  std::optional<Services> services;
  try {
    if (std::optional<Parcel> parcel = ReceiveParcel(ours.get())) {
      const std::string obstacle = WhyCannotRead(std::stoi(parcel->data));
      services.emplace(confinement, relay, std::move(parcel->descriptors.at(0)));
      SendParcel(ours.get(), obstacle.empty() ? "ok" : obstacle, {});
    }
  } catch (const std::exception&) {
    services.reset();  // The command hears nothing, and gives up.
  }
  subreaper.Keep(services ? &*services : nullptr);
}

void ContinueNarrowed(const v1::Confinement& confinement, const std::function<void()>& confine) {
  Subreaper subreaper;
  const std::string bytes = confinement.SerializeAsString();
  Check(prctl(kAskToNarrow, bytes.data(), bytes.size()), "ask the supervisor to narrow");
  if (!subreaper.ForkCommand()) subreaper.Keep(nullptr);
  confine();  // First, while the supervisor still lists directories for the wider domain.
  MarkAsNarrowed();
}

}  // namespace agentjail::supervisor
