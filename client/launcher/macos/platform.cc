#include "client/launcher/platform.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/state.h"
#include "base/system.h"
#include "client/launcher/handover.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

constexpr char kSandboxExec[] = "/usr/bin/sandbox-exec";
constexpr int kPermishHasNoSandbox = 127;

std::string SeatbeltProblem() {
  if (access(kSandboxExec, X_OK) == 0) return "";
  return std::string(kSandboxExec) + " is missing; it is a part of macOS, so reinstall that";
}

// A descriptor keeps its rights under a profile. Pipes stay, as on Linux.
void CloseInheritedFiles() {
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd")) {
    const int fd = std::stoi(entry.path().filename());
    struct stat status {};
    if (fd > STDERR_FILENO && fstat(fd, &status) == 0 && !S_ISFIFO(status.st_mode)) {
      fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
  }
}

void PrepareForSeatbelt(const v1::SandboxSpec& spec, Handover& handover) {
  if (spec.confinement().seatbelt_profile().empty()) throw UserError("the spec has no profile");
  handover.OpenListeners();
  Check(chdir(spec.directory().c_str()), "enter", spec.directory());
  CloseInheritedFiles();
}

// sandbox-exec applies the profile to itself, and becomes the command.
void RunThroughSandboxExec(v1::SandboxSpec& spec) {
  std::vector<std::string> argv = {kSandboxExec, "-p", spec.confinement().seatbelt_profile()};
  for (const std::string& parameter : spec.confinement().seatbelt_parameters()) {
    argv.push_back("-D" + parameter);
  }
  argv.insert(argv.end(), {"--", spec.program()});
  argv.insert(argv.end(), spec.argv().begin() + 1, spec.argv().end());
  spec.mutable_argv()->Assign(argv.begin(), argv.end());
  spec.set_program(kSandboxExec);
}

}  // namespace

void DescribeKernel(v1::Platform& platform, bool) {
  platform.set_system("macos");
  platform.set_seatbelt_error(SeatbeltProblem());
  platform.set_temporary_directory(UserTemporaryDirectory());
}

v1::SandboxSpec EnterShield(v1::LaunchRequest& request) {
  v1::SandboxSpec spec = RequestLaunch(request).spec();
  Enter(spec, PrepareForSeatbelt);
  if (spec.has_confinement()) RunThroughSandboxExec(spec);
  return spec;
}

v1::SandboxSpec EnterPermish(v1::LaunchRequest& request) {
  const bool nested = InsideSandbox();
  if (request.permissions().full())
    return nested ? RequestLaunch(request).spec() : EnterShield(request);
  const std::string problem =
      nested ? "macOS allows no sandbox inside another; run the command without permish"
             : SeatbeltProblem();
  if (problem.empty()) return EnterShield(request);
  PrintDiagnostic("permish", "nothing ran, since " + problem);
  _exit(kPermishHasNoSandbox);
}

int RunProbe() {
  const std::string problem = SeatbeltProblem();
  std::printf("tier=%s\nlandlock_abi=0\nproblem=%s\n", problem.empty() ? "seatbelt" : "none",
              problem.c_str());
  return 0;
}

int RunMountHelper() { throw UserError("a sandbox has no mounts on macOS"); }

}  // namespace agentjail
