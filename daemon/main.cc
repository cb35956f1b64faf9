// `agentjail-daemon`: a keeper, and under it the process that decides and records everything.

#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/state.h"
#include "base/system.h"
#include "daemon/keeper/keeper.h"
#include "daemon/keeper/own_process.h"
#include "daemon/keeper/protocol.h"
#include "daemon/serve.h"

namespace agentjail {
namespace {

int Main(std::string_view argument) {
  if (argument == "--version") {
    std::printf("agentjail-daemon %s\n", std::string(Version()).c_str());
    return 0;
  }
  if (!argument.empty() && argument != kServeFlag && argument != kAdoptFlag) {
    std::puts(
        "Usage: agentjail-daemon\n\n"
        "Serves $HOME/.agentjail in the foreground. Any agentjail command starts it when it is "
        "needed.");
    return argument == "--help" || argument == "-h" ? 0 : 2;
  }
  StartSmall();
  const std::string home = HomeDirectory();
  umask(077);
  Check(chdir("/"), "enter", "/");
  RaiseDescriptorLimit();  // Each sandbox takes a score.
  if (argument == kServeFlag) return RunServer(home);
  if (argument == kAdoptFlag) return AdoptServer(StateDirectory(home));
  EnsureStateDirectory(StateDirectory(home));
  return RunKeeper(StateDirectory(home));
}

}  // namespace
}  // namespace agentjail

int main(int argc, char** argv) {
  try {
    return agentjail::Main(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    agentjail::PrintDiagnostic("agentjail-daemon", error.what());
    return 1;
  }
}
