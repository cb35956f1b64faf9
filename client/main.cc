// `agentjail`: one static program for all that runs on every launch and tool call. It takes its
// role from the name that it is called by, or from its first argument.

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "client/browser/browser.h"
#include "client/hook/hook.h"
#include "client/launcher/launch.h"
#include "client/launcher/platform.h"
#include "client/launcher/shield.h"
#include "client/netproxy/netproxy.h"
#include "client/outside/outside.h"
#include "client/permish/permish.h"

namespace agentjail {
namespace {

using Arguments = std::span<const std::string>;

constexpr std::string_view kAgentCommands[] = {"claude", "codex", "copilot", "gemini", "cursor"};

constexpr char kOverview[] = R"(Usage:
  agentjail claude|codex|copilot|gemini|cursor [flags] [agent arguments]
  agentjail run [flags] -- COMMAND...      any command, in the same sandbox
  agentjail bypass --reason TEXT -- CMD... from inside: runs outside once a person approves
  agentjail statusline                     says whether this process is confined
  agentjail status|doctor|audit|why|...    the commands of agentjailctl

)";

int RunSubcommand(Arguments arguments) {
  const std::string command = arguments.empty() ? "" : arguments[0];
  if (command.empty() || command == "help" || command == "--help" || command == "-h") {
    std::fprintf(command.empty() ? stderr : stdout, "%s%s", kOverview,
                 std::string(ShieldFlagsHelp()).c_str());
    return command.empty() ? 2 : 0;
  }
  if (command == "version" || command == "--version") {
    std::printf("agentjail %s\n", std::string(Version()).c_str());
    return 0;
  }
  if (command.starts_with('-') && command != "--json" && command != "--no-color") {
    throw ExitError(
        2, "flags go after the agent's name or `run`, as in: agentjail run " + command + " …");
  }
  const Arguments rest = arguments.subspan(1);
  if (std::ranges::find(kAgentCommands, command) != std::end(kAgentCommands)) {
    return RunShield(ShieldForm::kAgent, command, rest);
  }
  if (command == "run") return RunShield(ShieldForm::kRun, "", rest);
  if (command == "hook") return RunHook(rest);
  if (command == "statusline") return RunStatusline(rest);
  if (command == "bypass") return RunBypass(rest);
  if (command == "outside") return RunOutsideServer(rest);
  if (command == "clipboard") return RunClipboard(rest);
  if (command == "probe") return RunProbe();
  if (command == "mount-helper") return RunMountHelper();

  std::vector<std::string> argv = {JoinPath(ProgramDirectory(), "agentjailctl")};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  Exec(argv[0], argv, environ);
}

int RunRole(std::string_view name, Arguments arguments) {
  if (name == "agentjail-hook") return RunHook(arguments);
  if (name == "agentjail-shield") return RunShield(ShieldForm::kShield, "", arguments);
  if (name == "agentjail-netproxy") return RunNetproxy(arguments);
  if (name == "agentjail-browser") return RunBrowser(arguments);
  if (name == "permish") return RunPermish(arguments);
  return RunSubcommand(arguments);
}

// A socket of ours must never take the place of a standard stream that the caller closed.
void HoldClosedStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) == -1) Check(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null");
  }
}

}  // namespace
}  // namespace agentjail

int main(int argc, char** argv) {
  using agentjail::PrintDiagnostic;
  if (argc < 1) return 2;
  const std::string_view name = agentjail::BaseName(argv[0]);
  try {
    agentjail::HoldClosedStreams();
    return agentjail::RunRole(name, std::vector<std::string>(argv + 1, argv + argc));
  } catch (const agentjail::ExitError& error) {
    PrintDiagnostic(name, error.what());
    return error.status();
  } catch (const std::exception& error) {
    PrintDiagnostic(name, error.what());
    return 1;
  }
}
