#include "daemon/sandbox/terminal.h"

#include <fcntl.h>

#include <cstdio>

#include "base/text.h"
#include "base/unique_fd.h"

namespace agentjail {

void TellTerminal(const Spec& spec, std::span<const std::string> lines) {
  if (lines.empty() || spec.terminal.empty()) return;
  const UniqueFd terminal(
      open(spec.terminal.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  if (!terminal || isatty(terminal.get()) != 1) return;
  for (const std::string& line : lines) {
    dprintf(terminal.get(), "\r\nagentjail: %s\r\n", Printable(line).c_str());
  }
}

}  // namespace agentjail
