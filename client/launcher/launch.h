#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "proto/launch.pb.h"

// What the shield and permish share: ask for a spec, apply it, exec.
namespace agentjail {

class Handover;

// Ends the program with this status and one line.
class ExitError : public std::runtime_error {
 public:
  ExitError(int status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// Nothing on this system can confine the command. The message is the cause.
class CannotConfine : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The absolute path of the program that a shell in `directory` would run for `name`. Throws
// ExitError: 127 if there is none, 126 if it cannot be run.
std::string FindProgram(const std::string& name, const std::string& directory);

// Fills in all that is known about this process and its kernel, but not the command.
v1::LaunchRequest NewLaunchRequest();

// Asks the control socket, or the enclosing sandbox's. `meanwhile` runs while the daemon works.
// Throws CannotConfine where the launch needs the user's consent to run with no sandbox.
v1::LaunchReply RequestLaunch(const v1::LaunchRequest& request,
                              const std::function<void()>& meanwhile = {});

// Applies `spec`, through `confine` if it has a confinement, and hands its listeners to the daemon.
// Returns once the daemon guards the sandbox.
void Enter(const v1::SandboxSpec& spec,
           void (*confine)(const v1::SandboxSpec&, Handover&) = nullptr);

void PrintNotices(std::string_view program, const v1::SandboxSpec& spec);

// Throws ExitError as FindProgram does.
[[noreturn]] void Exec(const std::string& program, const std::vector<std::string>& argv,
                       char* const* environment);
[[noreturn]] void Exec(const v1::SandboxSpec& spec);

}  // namespace agentjail
