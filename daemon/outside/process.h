#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/unique_fd.h"

namespace agentjail::outside {

struct Command {
  std::string program;  // Absolute.
  std::vector<std::string> argv;
  std::string directory = "/";  // Canonical.
  Environment environment;
  mode_t umask = 022;
  bool merge_output = false;
};

// A command in a session of its own, with nothing of the daemon's: no descriptor, signal state,
// umask or raised limit.
class Process {
 public:
  // Throws CannotRun.
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Ends its process group, unless Wait or Release was called.
  ~Process();

  // The other ends of its standard input, output and error.
  std::array<UniqueFd, 3> TakePipes() { return std::move(pipes_); }

  // Readable once it has exited.
  int exited() const { return handle_.get(); }

  // To its process group, as a terminal would.
  void Signal(int number) const;

  // Returns the wait status.
  int Wait();
  void Release() { pid_ = 0; }

 private:
  pid_t pid_ = 0;
  UniqueFd handle_;
  std::array<UniqueFd, 3> pipes_;
};

}  // namespace agentjail::outside
