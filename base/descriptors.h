#pragma once

#include <csignal>
#include <ctime>
#include <utility>

#include "base/unique_fd.h"

// Descriptors that each system makes in its own way (linux/, macos/). All are close-on-exec.
namespace agentjail {

struct Pipe {
  UniqueFd reader;
  UniqueFd writer;
};
Pipe MakePipe();

enum class Blocking { kYes, kNo };

// These two return no descriptor on failure, and leave errno set.
UniqueFd OpenSocket(int domain, int type, Blocking blocking = Blocking::kYes, int protocol = 0);
UniqueFd AcceptConnection(int listener, Blocking blocking = Blocking::kYes);

// Connected Unix sockets.
std::pair<UniqueFd, UniqueFd> MakeSocketPair(int type);

// Wakes another thread: readable from RingBell until SilenceBell.
UniqueFd MakeBell();
void RingBell(int bell);
void SilenceBell(int bell);

// Readable from the wall-clock time `when` until it is set again. A `when` of 0 means never.
UniqueFd MakeAlarm();
void SetAlarm(int alarm, time_t when);

// Readable while one of `signals`, which the caller has blocked, waits for ReadSignal.
UniqueFd OpenSignals(const sigset_t& signals);
int ReadSignal(int signals);

}  // namespace agentjail
