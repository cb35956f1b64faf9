#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/error.h"

namespace agentjail {
namespace {

int SocketFlags(Blocking blocking) {
  return SOCK_CLOEXEC | (blocking == Blocking::kNo ? SOCK_NONBLOCK : 0);
}

}  // namespace

Pipe MakePipe() {
  int ends[2];
  Check(pipe2(ends, O_CLOEXEC), "pipe");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

UniqueFd OpenSocket(int domain, int type, Blocking blocking, int protocol) {
  return UniqueFd(socket(domain, type | SocketFlags(blocking), protocol));
}

UniqueFd AcceptConnection(int listener, Blocking blocking) {
  return UniqueFd(accept4(listener, nullptr, nullptr, SocketFlags(blocking)));
}

std::pair<UniqueFd, UniqueFd> MakeSocketPair(int type) {
  int ends[2];
  Check(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends), "socketpair");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

UniqueFd MakeBell() { return UniqueFd(Check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")); }

void RingBell(int bell) { eventfd_write(bell, 1); }

void SilenceBell(int bell) {
  eventfd_t rings = 0;
  eventfd_read(bell, &rings);
}

UniqueFd MakeAlarm() {
  return UniqueFd(
      Check(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK), "make a timer"));
}

void SetAlarm(int alarm, time_t when) {
  const itimerspec next{.it_value = {.tv_sec = when}};
  Check(timerfd_settime(alarm, TFD_TIMER_ABSTIME, &next, nullptr), "set a timer");
}

UniqueFd OpenSignals(const sigset_t& signals) {
  return UniqueFd(Check(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
}

int ReadSignal(int signals) {
  signalfd_siginfo arrived{};
  Check(read(signals, &arrived, sizeof arrived), "read a signal");
  return static_cast<int>(arrived.ssi_signo);
}

}  // namespace agentjail
