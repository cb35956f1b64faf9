#include "client/launcher/linux/thin_parent.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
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

// Process 1 reaps orphans. It is also a witness: it shares the caller's process group, so a signal
// that it got too was sent to the whole group. When the parent is gone, so is the namespace.
int RunInit(void* parent_socket) {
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
pid_t StartInit(int parent_socket) {
  alignas(16) static char stack[16384];
  return Check(clone(RunInit, std::end(stack), CLONE_VM | SIGCHLD,
                     reinterpret_cast<void*>(intptr_t{parent_socket})),
               "start process 1");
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

// Returns the child's wait status.
int StandIn(pid_t child, int witness, const sigset_t& all) {
  for (;;) {
    const int number = sigwaitinfo(&all, nullptr);
    if (number == SIGCHLD) {
      int status = 0;
      if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) continue;
      if (!WIFSTOPPED(status)) return status;
      TakeDefaultAction(WSTOPSIG(status));
    } else if (number > 0 && !ChildGotItToo(witness, child, number)) {
      kill(child, number);
    }
  }
}

}  // namespace

void ContinueInPidNamespace() {
  sigset_t all;
  sigset_t original_mask;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &original_mask);
  const auto original_child_action = signal(SIGCHLD, SIG_DFL);

  int ends[2];
  Check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
  const UniqueFd witness(ends[0]);
  const pid_t init = StartInit(ends[1]);
  close(ends[1]);

  const UniqueFd terminal(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY));
  const bool foreground = terminal && tcgetpgrp(terminal.get()) == getpgrp();
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    signal(SIGCHLD, original_child_action);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    return;
  }

  // A pipe or a connection must end when the child closes it.
  for (int fd = STDIN_FILENO; fd < std::max(witness.get(), terminal.get()); ++fd) {
    if (fd != witness.get() && fd != terminal.get()) close(fd);
  }
  closefrom(std::max(witness.get(), terminal.get()) + 1);
  const int status = StandIn(child, witness.get(), all);
  kill(init, SIGKILL);
  waitpid(init, nullptr, 0);

  // A shell inside takes the terminal, and cannot name this group to give it back.
  const pid_t holder = foreground ? tcgetpgrp(terminal.get()) : getpgrp();
  if (holder != getpgrp() && kill(-holder, 0) == -1) tcsetpgrp(terminal.get(), getpgrp());
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  TakeDefaultAction(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace agentjail
