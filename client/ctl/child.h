#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptors.h"

namespace agentjail::ctl {

struct Invocation {
  std::string program;
  std::vector<std::string> argv;
  std::optional<std::vector<std::string>> environment;  // By default, this process's.
  std::string directory;                                // Likewise.
};

// A running program, with both output streams on one pipe. It is killed when this is destroyed.
class Child {
 public:
  // Throws UserError if it cannot start.
  explicit Child(const Invocation& invocation);
  Child(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void Send(std::string_view text) const;

  // Nothing at the end of the output. Throws UserError after a minute of silence.
  std::optional<std::string> ReadLine();

  struct Ending {
    int status = 0;  // As a shell reports it.
    std::string output;
  };
  // Closes its input and waits for it.
  Ending Finish();

 private:
  std::string name_;
  Pipe input_ = MakePipe();  // The reader stays open, so that Send never raises SIGPIPE.
  UniqueFd output_;
  std::string unread_;
  pid_t pid_ = 0;
};

}  // namespace agentjail::ctl
