#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace agentjail::cloud {

// From now on the first SIGINT, SIGTERM or SIGHUP makes a Process throw, so that what was half made
// can be taken back.
void CatchInterrupts();

// Throws if one was caught, even if that has made a Process throw already.
void StopCatchingInterrupts();

// A program with a pipe for each of input and output. It is killed when this is destroyed.
class Process {
 public:
  // With `own_group`, the terminal's signals do not reach it, and it cannot ask for a password.
  explicit Process(const std::vector<std::string>& argv, bool own_group = false);
  Process(const Process&) = delete;
  ~Process();

  int input() const { return input_.get(); }
  int output() const { return output_.get(); }

  // Returns false if it has stopped reading.
  bool Write(std::string_view bytes) const;

  // Empty at the end of its output.
  std::string Read() const;
  bool AwaitOutput(int milliseconds) const;

  struct Ending {
    bool succeeded = false;
    std::string output;  // What was not read yet.
    std::string errors;
  };
  // Closes its input and waits for it.
  Ending Finish();

 private:
  UniqueFd input_;
  UniqueFd output_;
  std::unique_ptr<FILE, int (*)(FILE*)> errors_{std::tmpfile(), std::fclose};
  pid_t pid_ = 0;
};

}  // namespace agentjail::cloud
