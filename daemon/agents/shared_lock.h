#pragma once

#include <sys/stat.h>

#include <string>

#include "base/unique_fd.h"
#include "policy/agents/logins.h"

namespace agentjail::agents {

// Joins one of an agent's locks in a sandbox's private state directory to the real one. While the
// sandbox holds it, we hold the real one; while anyone else does, the sandbox finds a stand-in.
// Who holds what is read from the disk, so it outlasts the daemon.
class SharedLock {
 public:
  struct Paths {
    std::string real;
    std::string inside;
    std::string marker;  // Ours. Its time is that of the real lock for as long as we hold that.
  };

  SharedLock(const AgentLock& lock, Paths paths) : lock_(lock), paths_(std::move(paths)) {}

  const AgentLock& lock() const { return lock_; }
  const std::string& real_path() const { return paths_.real; }

  // A round is Begin, the saving of the locked file, and End. So a lock is seen to be taken at
  // once, and to be free only when the file is up to date on that side.
  void Begin(bool sandbox_lives);
  void End(bool keep_holding);

  // Holds the real lock until End. False if another process has it.
  bool TryTake();

  bool IsHeldInside() const;

  // Whether the real lock was ours before this round.
  bool was_held() const { return was_held_; }

  // The sandbox took its lock in the moment before the stand-in was there.
  bool is_contested() const { return contested_; }

 private:
  bool IsStale(const struct stat& status) const;
  bool OwnsReal() const;
  void Touch() const;
  void ShowStandIn(const struct stat& real) const;

  AgentLock lock_;
  Paths paths_;
  UniqueFd flocked_;
  timespec inside_time_{};
  bool wanted_ = false;
  bool held_ = false;
  bool was_held_ = false;
  bool held_by_another_ = false;
  bool contested_ = false;
};

}  // namespace agentjail::agents
