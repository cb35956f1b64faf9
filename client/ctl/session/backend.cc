#include "client/ctl/session/backend.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "client/ctl/output.h"

namespace agentjail::ctl {
namespace {

constexpr size_t kLongestLogLine = 1 << 20;

}  // namespace

// At a terminal an agent opens its conversation, and is not given the first prompt again.
std::vector<std::string> CommandToResume(const std::string& name, const std::string& agent,
                                         const std::vector<std::string>& kept,
                                         std::vector<std::string> arguments, bool detach) {
  const bool attended = !detach && isatty(STDIN_FILENO) == 1;
  if (!agent.empty() && (attended || !arguments.empty())) {
    const std::string usual = agent == "cursor" ? "cursor-agent" : agent;
    arguments.insert(arguments.begin(), kept.empty() ? usual : kept[0]);
  }
  if (!arguments.empty()) return arguments;
  if (!kept.empty()) return kept;
  throw UserError(
      "the session's command was not kept, as when it holds a secret; give it again: "
      "agentjailctl session resume " +
      name + " -- COMMAND");
}

void LogPrinter::Add(std::string_view bytes) {
  pending_ += bytes;
  const size_t whole =
      pending_.size() > kLongestLogLine ? pending_.size() : pending_.rfind('\n') + 1;
  Print(std::string_view(pending_).substr(0, whole));
  pending_.erase(0, whole);
  FlushOutput();
}

void LogPrinter::Print(std::string_view text) const {
  if (text.empty()) return;
  if (text.ends_with('\n')) text.remove_suffix(1);
  for (const std::string_view line : Split(text, '\n')) {
    json_ ? PrintJson({{"line", std::string(line)}}) : PrintRaw(PrintableLine(line) + "\n");
  }
}

}  // namespace agentjail::ctl
