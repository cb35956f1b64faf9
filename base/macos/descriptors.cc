#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/macos/kqueue.h"

// No call here can set close-on-exec as it makes the descriptor, so whatever starts a program from
// a threaded process also closes the rest: see CloseFrom and CloseOnSpawnFrom.
namespace agentjail {
namespace {

UniqueFd Adopt(int fd, Blocking blocking = Blocking::kYes) {
  if (fd == -1) return {};
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  // Set either way, since an accepted socket inherits its listener's.
  fcntl(fd, F_SETFL, blocking == Blocking::kNo ? O_NONBLOCK : 0);
  return UniqueFd(fd);
}

}  // namespace

Pipe MakePipe() {
  int ends[2];
  Check(pipe(ends), "pipe");
  return {Adopt(ends[0]), Adopt(ends[1])};
}

UniqueFd OpenSocket(int domain, int type, Blocking blocking, int protocol) {
  return Adopt(socket(domain, type, protocol), blocking);
}

UniqueFd AcceptConnection(int listener, Blocking blocking) {
  return Adopt(accept(listener, nullptr, nullptr), blocking);
}

std::pair<UniqueFd, UniqueFd> MakeSocketPair(int type) {
  int ends[2];
  Check(socketpair(AF_UNIX, type, 0, ends), "socketpair");
  return {Adopt(ends[0]), Adopt(ends[1])};
}

UniqueFd MakeBell() {
  UniqueFd bell = MakeKqueue();
  Check(ChangeKqueue(bell.get(), 0, EVFILT_USER, EV_ADD | EV_CLEAR), "make a wake-up event");
  return bell;
}

void RingBell(int bell) { ChangeKqueue(bell, 0, EVFILT_USER, 0, NOTE_TRIGGER); }

void SilenceBell(int bell) {
  struct kevent ring {};
  TakeKqueueEvent(bell, ring);
}

UniqueFd MakeAlarm() { return MakeKqueue(); }

void SetAlarm(int alarm, time_t when) {
  ChangeKqueue(alarm, 0, EVFILT_TIMER, EV_DELETE);
  if (when == 0) return;
  // The last note keeps it counting while the machine sleeps.
  constexpr uint32_t kWallClock = NOTE_SECONDS | NOTE_ABSOLUTE | NOTE_MACH_CONTINUOUS_TIME;
  Check(ChangeKqueue(alarm, 0, EVFILT_TIMER, EV_ADD, kWallClock, when), "set a timer");
}

UniqueFd OpenSignals(const sigset_t& signals) {
  UniqueFd queue = MakeKqueue();
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&signals, number) != 1) continue;
    Check(ChangeKqueue(queue.get(), number, EVFILT_SIGNAL, EV_ADD), "watch a signal");
  }
  return queue;
}

int ReadSignal(int signals) {
  struct kevent arrived {};
  Check(kevent(signals, nullptr, 0, &arrived, 1, nullptr), "read a signal");
  const int number = static_cast<int>(arrived.ident);
  // kqueue only reports it. Ignoring it for a moment discards it, or unblocking would deliver it.
  signal(number, signal(number, SIG_IGN));
  return number;
}

}  // namespace agentjail
