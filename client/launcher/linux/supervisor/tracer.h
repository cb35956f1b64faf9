#pragma once

#include <sys/types.h>

#include <map>
#include <set>

#include "client/launcher/linux/supervisor/call.h"
#include "client/launcher/linux/supervisor/restarts.h"

namespace agentjail::supervisor {

// Until the supervisor has picked a held call up, a signal ends it with EINTR if the handler lacks
// SA_RESTART. Only a tracer can change that. So a process is traced from when it installs such a
// handler until it execs, or until a debugger wants it.
class Tracer {
 public:
  // Serves rt_sigaction and ptrace. Returns false for any other call.
  bool Serve(const Call& call);

  // Lets a thread go on from a ptrace stop; `code` is waitid's si_status. Returns the signal if
  // job control stopped the thread, and otherwise 0.
  int Resume(pid_t thread, int code);

  // The thread has ended, or is no longer traced.
  void Forget(pid_t thread);

 private:
  void NoteHandler(const Call& call);
  bool IsCrashReporter(const Call& call, uint64_t handler);
  bool Seize(pid_t thread);
  void HandOver(const Call& call);

  Restarts restarts_;
  // By thread: the only handler that it is traced for, and the one that it gave for SIGSEGV too.
  std::map<pid_t, uint64_t> sole_handlers_;
  std::map<pid_t, uint64_t> crash_reporters_;
  std::set<pid_t> traced_;              // Lacks a new thread until its first stop.
  std::set<pid_t> leaving_;             // To be let go at their next stop.
  std::multimap<pid_t, Call> awaited_;  // The debuggers' calls that wait for that.
  std::map<pid_t, pid_t> debuggers_;    // By the thread that each asked for.
};

}  // namespace agentjail::supervisor
