#include <sys/socket.h>

#include "base/error.h"
#include "base/files.h"
#include "base/state.h"
#include "base/unix_socket.h"
#include "client/hook/hook.h"

namespace agentjail {
namespace {

std::string_view Badge() {
  if (!InsideSandbox()) return "agentjail: UNSECURED (no sandbox)\n";
  if (!ConnectUnix(InsidePath(kInsideSocket), SOCK_STREAM)) {
    return "agentjail: confined, POLICY OFF (no daemon: tool calls are denied)\n";
  }
  return "agentjail: secured (confined)\n";
}

}  // namespace

int RunStatusline(std::span<const std::string> arguments) {
  if (!arguments.empty()) {
    throw UserError("statusline takes no arguments; it prints whether its caller is confined");
  }
  WriteAll(STDOUT_FILENO, Badge(), "standard output");
  return 0;
}

}  // namespace agentjail
