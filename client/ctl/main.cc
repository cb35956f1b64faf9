#include <algorithm>
#include <string>
#include <vector>

#include "base/state.h"
#include "base/text.h"
#include "client/ctl/command_line.h"
#include "client/ctl/doctor/trial_process.h"
#include "client/ctl/pod/pod.h"
#include "client/ctl/terminal.h"

namespace agentjail::ctl {
namespace {

bool OnlyAsksForHelp(const std::vector<std::string>& arguments) {
  return arguments.empty() || arguments[0] == "help" || arguments[0] == "version" ||
         arguments[0] == "complete" || arguments[0] == "--version" ||
         arguments.back() == "--help" || arguments.back() == "-h";
}

int Main(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1 && arguments[0] == kTrialCommand) return RunTrialProcess();
  if (InsideSandbox() && !OnlyAsksForHelp(arguments)) {
    Warn(
        "this is inside a sandbox, which cannot see or change its own policy; a person must run "
        "this in a terminal outside it: agentjailctl " +
        ShellJoin(arguments));
    return 1;
  }
  try {
    const bool in_pod = !arguments.empty() && arguments[0] == kPodCommand;
    const int status = in_pod ? RunPodCommand(arguments) : RunCommandLine(arguments);
    FlushOutput();
    return status;
  } catch (const std::exception& error) {
    Warn(error.what());
    return 1;
  }
}

}  // namespace
}  // namespace agentjail::ctl

int main(int argc, char** argv) { return agentjail::ctl::Main({argv + 1, argv + argc}); }
