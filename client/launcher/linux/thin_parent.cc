#include "client/launcher/linux/thin_parent.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/unique_fd.h"

namespace agentjail {
namespace {

sigset_t OnlySignal(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

// The witness shares the caller's process group, so a signal that it got too was sent to the whole
// group. In a PID namespace it is process 1: it reaps orphans, and ends them all with the parent.
int RunWitness(void* parent_socket) {
  signal(SIGCHLD, SIG_IGN);
  dup2(static_cast<int>(reinterpret_cast<intptr_t>(parent_socket)), STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (int number = 0; read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
    const sigset_t wanted = OnlySignal(number);
    const timespec at_once{};
    const bool seen = sigtimedwait(&wanted, nullptr, &at_once) == number;
    if (write(STDIN_FILENO, &seen, sizeof seen) == -1) break;
  }
  return 0;
}

// It shares the parent's memory, which spares a copy; both make only system calls from here on.
pid_t StartWitness(int parent_socket) {
  alignas(16) static char stack[16384];
  return Check(clone(RunWitness, std::end(stack), CLONE_VM | SIGCHLD,
                     reinterpret_cast<void*>(intptr_t{parent_socket})),
               "start the witness of signals");
}

bool ChildGotItToo(int witness, pid_t child, int number) {
  bool seen = false;
  return send(witness, &number, sizeof number, MSG_NOSIGNAL) > 0 &&
         recv(witness, &seen, sizeof seen, 0) > 0 && seen && getpgid(child) == getpgrp();
}

void TakeDefaultAction(int number) {
  const sigset_t only = OnlySignal(number);
  signal(number, SIG_DFL);
  kill(getpid(), number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

void CloseAllBut(std::vector<int> kept) {
  const int last = std::ranges::max(kept);
  for (int fd = STDIN_FILENO; fd < last; ++fd) {
    if (std::ranges::count(kept, fd) == 0) close(fd);
  }
  closefrom(last + 1);
}

ThinParent::ThinParent() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &original_mask_);
  original_child_action_ = signal(SIGCHLD, SIG_DFL);

  int ends[2];
  Check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
  witness_.reset(ends[0]);
  witness_process_ = StartWitness(ends[1]);
  close(ends[1]);

  terminal_.reset(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY));
  foreground_ = terminal_ && tcgetpgrp(terminal_.get()) == getpgrp();
}

void ThinParent::RestoreSignals() const {
  signal(SIGCHLD, original_child_action_);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

void ThinParent::StandInFor(pid_t child) { StandIn(child, -1); }

void ThinParent::StandInThrough(UniqueFd reports, pid_t child) {
  middle_ = child;
  pid_t command = 0;
  if (read(reports.get(), &command, sizeof command) != sizeof command) _exit(1);  // It said why.
  StandIn(command, reports.get());
}

// Returns the command's wait status.
int ThinParent::AwaitEnd(pid_t command, int reports) const {
  sigset_t all;
  sigfillset(&all);
  pollfd watched[] = {{signalfd(-1, &all, SFD_NONBLOCK), POLLIN}, {reports, POLLIN}};
  for (;;) {
    if (poll(watched, std::size(watched), -1) == -1) continue;
    int status = SIGKILL;  // What becomes of a command whose own parent is killed.
    if (watched[1].revents != 0) {
      if (read(reports, &status, sizeof status) <= 0) return status;
    } else {
      signalfd_siginfo received{};
      if (read(watched[0].fd, &received, sizeof received) <= 0) continue;
      const int number = static_cast<int>(received.ssi_signo);
      if (number != SIGCHLD && !ChildGotItToo(witness_.get(), command, number)) {
        kill(command, number);
      }
      if (number != SIGCHLD || waitpid(command, &status, WNOHANG | WUNTRACED) != command) continue;
    }
    if (!WIFSTOPPED(status)) return status;
    TakeDefaultAction(WSTOPSIG(status));
  }
}

void ThinParent::StandIn(pid_t command, int reports) {
  CloseAllBut({witness_.get(), terminal_.get(), reports});
  const int status = AwaitEnd(command, reports);
  kill(witness_process_, SIGKILL);
  waitpid(witness_process_, nullptr, 0);
  if (middle_ != 0) waitpid(middle_, nullptr, 0);  // A container's process 1 may reap nothing.

  // A shell inside takes the terminal, and may be unable to give it back.
  const pid_t holder = foreground_ ? tcgetpgrp(terminal_.get()) : getpgrp();
  if (holder != getpgrp() && kill(-holder, 0) == -1) tcsetpgrp(terminal_.get(), getpgrp());
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  TakeDefaultAction(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

void ContinueInPidNamespace() {
  ThinParent parent;
  if (const pid_t child = Check(fork(), "fork"); child != 0) parent.StandInFor(child);
  parent.RestoreSignals();
}

}  // namespace agentjail
