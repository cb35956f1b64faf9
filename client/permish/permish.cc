#include "client/permish/permish.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/launcher/launch.h"
#include "client/launcher/platform.h"
#include "client/permish/permish_flags.h"

namespace agentjail {
namespace {

void Say(const std::string& text) {
  // A closed standard error is no reason not to run.
  if (write(STDERR_FILENO, text.data(), text.size()) == -1) return;
}

void MakePathsAbsolute(const std::string& directory, v1::Permissions& given) {
  const auto absolute = [&](const std::string& path) {
    return JoinPath(directory, path.starts_with('~') ? ExpandHome(path, HomeDirectory()) : path);
  };
  for (std::string& path : *given.mutable_read_paths()) path = absolute(path);
  for (std::string& path : *given.mutable_write_paths()) path = absolute(path);
  given.set_workspace(absolute(given.workspace()));

  struct stat status {};
  if (stat(given.workspace().c_str(), &status) == -1) {
    throw ExitError(2, "workspace " + given.workspace() + " does not exist");
  }
  if (!S_ISDIR(status.st_mode)) {
    throw ExitError(1, "workspace " + given.workspace() + " is not a directory");
  }
}

v1::LaunchRequest PermishRequest(const PermishFlags& flags) {
  v1::LaunchRequest request = NewLaunchRequest();
  v1::Permissions& given = *request.mutable_permissions() = flags.permissions;
  MakePathsAbsolute(request.context().directory(), given);
  for (const std::string& word : flags.command) request.add_argv(word);
  request.set_describe_only(flags.explain);
  return request;
}

void Explain(const PermishFlags& flags, const v1::LaunchRequest& request) {
  const std::string description =
      flags.permissions.full() ? "" : RequestLaunch(request).description();
  Say("[permish] would exec:\n  " + Printable(ShellJoin(flags.command)) + "\n" + description);
}

[[noreturn]] void Run(const PermishFlags& flags, v1::LaunchRequest& request) {
  const bool full = flags.permissions.full();
  const std::string& start =
      full ? request.context().directory() : request.permissions().workspace();
  request.set_program(FindProgram(flags.command[0], start));
  const v1::SandboxSpec spec = EnterPermish(request);
  if (!flags.quiet) PrintNotices("permish", spec);
  Exec(spec);
}

}  // namespace

int RunPermish(std::span<const std::string> arguments) {
  const PermishFlags flags = ParsePermishFlags(arguments);
  if (flags.help) {
    WriteAll(STDOUT_FILENO, PermishHelp(), "standard output");
    return 0;
  }
  v1::LaunchRequest request = PermishRequest(flags);
  if (!flags.quiet) Say(PermishBanner(flags));
  if (flags.explain) {
    DescribeKernel(*request.mutable_platform(), /*certain=*/true);
    Explain(flags, request);
    return 0;
  }
  try {
    Run(flags, request);
  } catch (const ExitError& error) {
    // As in the original: only --full tells a missing command from one that cannot be run.
    throw ExitError(flags.permissions.full() && error.status() == 127 ? 127 : 1, error.what());
  }
}

}  // namespace agentjail
