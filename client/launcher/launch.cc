#include "client/launcher/launch.h"

#include <sys/stat.h>

#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/launcher/handover.h"
#include "client/launcher/platform.h"
#include "client/rpc/connect.h"

namespace agentjail {
namespace {

// The first launch in a large tree searches it.
constexpr std::chrono::seconds kLaunchTimeout(60);
constexpr std::chrono::seconds kSessionTimeout(24 * 3600);  // A new session copies it.

void DescribePlatform(const std::string& directory, v1::Platform& platform) {
  DescribeKernel(platform);
  for (const std::string& path : {std::string("/"), directory}) {
    struct stat status {};
    if (stat(path.c_str(), &status) == -1) continue;
    v1::FileIdentity& identity = *platform.add_files();
    identity.set_path(path);
    identity.set_device(status.st_dev);
    identity.set_inode(status.st_ino);
  }
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && platform.terminal().empty(); ++fd) {
    if (const char* terminal = ttyname(fd)) platform.set_terminal(terminal);
  }
}

// The first word is often something that only a shell would understand.
std::string AdviceForMissing(std::string_view name) {
  const size_t mark = name.find_first_of("=/ \t\n;|&<>");
  if (mark == name.npos) return "install it, or put its directory on PATH";
  if (name[mark] == '=') return "no shell runs the command, so put `env` before the assignment";
  if (name.find_first_of(" \t\n;|&<>") == name.npos) return "install it, or check the path";
  return "no shell runs the command, so give its words apart, or put `sh -c` before it";
}

}  // namespace

std::string FindProgram(const std::string& name, const std::string& directory) {
  const bool searched = name.find('/') == std::string::npos;
  const char* path = std::getenv("PATH");
  const std::string_view places = !searched         ? "."
                                  : path != nullptr ? path
                                                    : "/usr/local/bin:/usr/bin:/bin";
  bool exists = false;
  for (const std::string_view place : Split(places, ':')) {
    std::string candidate = JoinPath(place == "." ? directory : JoinPath(directory, place), name);
    struct stat status {};
    if (name.empty() || stat(candidate.c_str(), &status) == -1) continue;
    if (S_ISREG(status.st_mode) && access(candidate.c_str(), X_OK) == 0) return candidate;
    exists |= !searched || S_ISREG(status.st_mode);
  }
  if (exists) throw ExitError(126, name + " is not an executable file; check its path and mode");
  if (name.empty()) throw ExitError(127, "the command is an empty word; is a variable unset?");
  throw ExitError(127, name + ": command not found; " + AdviceForMissing(name));
}

v1::LaunchRequest NewLaunchRequest() {
  v1::LaunchRequest request;
  DescribeCaller(*request.mutable_context());
  DescribePlatform(request.context().directory(), *request.mutable_platform());
  request.set_interactive(isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1);
  return request;
}

v1::LaunchReply RequestLaunch(const v1::LaunchRequest& request,
                              const std::function<void()>& meanwhile) {
  const bool nested = InsideSandbox();
  v1::LaunchReply reply;
  CallDaemon(nested ? ConnectToAgentSocket(InsidePath(kInsideSocket)) : ConnectToControl(),
             nested ? "/agentjail.v1.Agent/Narrow" : "/agentjail.v1.Control/Launch", request, reply,
             request.session().empty() ? kLaunchTimeout : kSessionTimeout, meanwhile);
  if (!request.describe_only() && !reply.has_spec()) throw CannotConfine(reply.description());
  return reply;
}

void Enter(const v1::SandboxSpec& spec, void (*confine)(const v1::SandboxSpec&, Handover&)) {
  Handover handover(spec);
  try {
    if (spec.has_confinement()) {
      confine(spec, handover);
    } else {
      handover.OpenListeners();
      Check(chdir(spec.directory().c_str()), "enter", spec.directory());
    }
    handover.Send();
    handover.AwaitGuards();
  } catch (const std::exception& error) {
    handover.SendFailure(error.what());
    throw UserError(std::string("the sandbox could not be set up, so nothing ran: ") +
                    error.what());
  }
}

void PrintNotices(std::string_view program, const v1::SandboxSpec& spec) {
  for (const std::string& notice : spec.notices()) PrintDiagnostic(program, notice);
}

void Exec(const std::string& program, const std::vector<std::string>& argv,
          char* const* environment) {
  ExecProgram(program.c_str(), ToPointers(argv).data(), environment);
  const int error = errno;
  throw ExitError(error == ENOENT ? 127 : 126,
                  "cannot run " + program + ": " + std::strerror(error) +
                      "; it, or its interpreter, is missing or out of the sandbox's reach");
}

void Exec(const v1::SandboxSpec& spec) {
  const std::vector<std::string> environment(spec.environment().begin(), spec.environment().end());
  Exec(spec.program(), {spec.argv().begin(), spec.argv().end()}, ToPointers(environment).data());
}

}  // namespace agentjail
