#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/unique_fd.h"

namespace agentjail::sessions {

// Which sessions are in use: each by one launcher at a time. Safe to call from any thread.
class Claims {
 public:
  using Claim = std::shared_ptr<void>;

  // Lasts as long as the result. `process` becomes readable when `pid` exits; a `pid` of 0 is the
  // daemon itself. Throws UserError if another process has the session.
  Claim Take(const std::string& name, pid_t pid, int process);

  // The process that runs in the session, or 0. If that has just exited, this first waits for the
  // daemon to finish with its sandbox.
  pid_t RunningIn(const std::string& name);

  // Asks the session's command to end, then makes it, and returns once its sandbox is gone.
  void Stop(const std::string& name);

 private:
  struct Holder {
    pid_t pid = 0;
    UniqueFd process;
    int claims = 0;
  };

  const Holder* Settled(std::unique_lock<std::mutex>& lock, const std::string& name);

  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, Holder> holders_;
};

}  // namespace agentjail::sessions
