#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "client/ctl/child.h"

// The process that tries things for `doctor`: once unconfined, and once in a sandbox.
namespace agentjail::ctl {

// agentjailctl's only argument when it is that process.
inline constexpr char kTrialCommand[] = "doctor-trial";

// Carries out one action for each line of standard input.
int RunTrialProcess();

// An action could not be set up, which says nothing about whether it would be refused.
class NotTried : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The other end.
class TrialProcess {
 public:
  // Returns once the process is ready. Throws UserError with its last words if it never is.
  explicit TrialProcess(const Invocation& invocation);

  // What the action read, if anything, or nothing if it was refused. trial_process.cc lists the
  // actions.
  std::optional<std::string> Try(std::string_view action, std::string_view target);

  bool IsAlive();
  pid_t pid() const { return process_.pid(); }
  void Finish() { process_.Finish(); }

 private:
  std::optional<std::string> Ask(std::string_view action, std::string_view target);

  Child process_;
  std::string last_words_;
};

}  // namespace agentjail::ctl
