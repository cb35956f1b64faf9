#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <map>

namespace agentjail::supervisor {

// Edits the registers of a stopped thread, so that a signal does to its call what it would do
// with no supervisor and no tracer. Each method returns whether to stop at the next call's entry
// and exit, and report those to AtCall.
class Restarts {
 public:
  // `number` is the signal that is about to be delivered, or 0. `stays` is false at the last stop.
  bool AtStop(pid_t thread, int number, bool stays);
  bool AtCall(pid_t thread);
  void Forget(pid_t thread) { transfers_.erase(thread); }

 private:
  // A write or the like that an ignored signal cut short, and whose rest is under way.
  struct Transfer {
    user_regs_struct cut_short;
    bool entered = false;
  };

  void EndTransfer(pid_t thread);

  std::map<pid_t, Transfer> transfers_;
};

}  // namespace agentjail::supervisor
