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
#include <optional>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/supervision.h"
#include "base/unix_socket.h"
#include "client/launcher/linux/supervisor/family.h"
#include "client/launcher/linux/supervisor/file_calls.h"
#include "client/launcher/linux/supervisor/signal_calls.h"
#include "client/launcher/linux/thin_parent.h"

namespace agentjail::supervisor {
namespace {

// SECCOMP_IOCTL_NOTIF_SET_FLAGS, from Linux 6.6: caller and supervisor take turns on one processor.
constexpr unsigned long kSetListenerFlags = SECCOMP_IOW(4, uint64_t);
constexpr unsigned long kWakeInTurn = 1;

class Services {
 public:
  Services(const v1::Confinement& confinement, Door door, UniqueFd listener)
      : listener_(std::move(listener)), domains_(confinement), sockets_(confinement, door) {
    ioctl(listener_.get(), kSetListenerFlags, kWakeInTurn);
  }

  int listener() const { return listener_.get(); }

  void ServeNext() {
    seccomp_notif notice{};
    if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notice) == -1) return;
    const Call call(listener_.get(), notice);
    try {
      const Rights rights = domains_.Of(call);
      if (call.number() == SYS_prctl) return domains_.Narrow(call);
      if (!ServeFileCall(call, rights, shared_) && !ServeMetadataCall(call, rights, shared_) &&
          !sockets_.Serve(call, rights) && !ServeSignalCall(call, rights)) {
        call.Fail(ENOSYS);
      }
    } catch (const std::system_error& error) {
      call.Fail(error.code().value());
    } catch (const std::exception&) {
      call.Fail(EIO);
    }
  }

  void CleanUp() { shared_.RemoveAll(); }

 private:
  UniqueFd listener_;
  Domains domains_;
  SocketCalls sockets_;
  OwnSharedMemory shared_;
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
      if (poll(watched, std::size(watched), -1) == -1) continue;
      if ((watched[2].revents & POLLIN) != 0 && services != nullptr) services->ServeNext();
      if ((watched[2].revents & POLLHUP) != 0) watched[2].fd = -1;
      if (watched[0].revents != 0) status = Reap(watched[0].fd);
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
  std::optional<int> Reap(int signals) const {
    signalfd_siginfo ignored{};
    while (read(signals, &ignored, sizeof ignored) > 0) {
    }
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
      if (child != command_) continue;
      if (!WIFSTOPPED(status)) return status;
      Report(status);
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

void ContinueSupervised(const v1::Confinement& confinement, Door door,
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
      services.emplace(confinement, door, std::move(parcel->descriptors.at(0)));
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
