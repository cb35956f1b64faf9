#include <sys/stat.h>

#include <charconv>
#include <cstdio>

#include "base/files.h"
#include "base/outside_channel.h"
#include "base/text.h"
#include "client/launcher/launch.h"
#include "client/outside/outside.h"
#include "client/outside/relay.h"

namespace agentjail {
namespace {

constexpr char kBypassHelp[] =
    R"(Usage: agentjail bypass --reason TEXT [--timeout SECONDS] -- COMMAND...

From inside a sandbox: asks the user to let COMMAND run once outside it, and waits. They answer with
`agentjailctl approve` or `reject`. The command runs in this directory, with the environment of the
launch and no terminal. The exit status is its own, or 125 if it was not allowed to run.

  --reason TEXT       why the sandbox is in the way (at most 1000 bytes)
  --timeout SECONDS   how long to wait for the answer (300; at most 3600)
)";

[[noreturn]] void BadBypassUsage(const std::string& problem) {
  throw ExitError(2, problem + "; usage: agentjail bypass --reason TEXT -- COMMAND...");
}

unsigned ParsePatience(const std::string& text) {
  unsigned seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr != end || seconds == 0 ||
      seconds > kMaxPatienceSeconds) {
    BadBypassUsage("--timeout takes 1 to " + std::to_string(kMaxPatienceSeconds) + " seconds");
  }
  return seconds;
}

// Returns the command.
std::span<const std::string> ReadBypassFlags(std::span<const std::string> words,
                                             v1::OutsideRequest::Bypass& bypass) {
  while (!words.empty() && words[0].starts_with('-')) {
    const std::string& word = words[0];
    words = words.subspan(1);
    if (word == "--") break;
    const size_t equals = word.find('=');
    const std::string flag = word.substr(0, equals);
    if (flag != "--reason" && flag != "--timeout") BadBypassUsage("unknown flag " + flag);
    if (equals == word.npos && (words.empty() || words[0] == "--")) {
      BadBypassUsage(flag + " needs a value");
    }
    const std::string value = equals == word.npos ? words[0] : word.substr(equals + 1);
    if (equals == word.npos) words = words.subspan(1);
    flag == "--reason" ? bypass.set_reason(value)
                       : bypass.set_patience_seconds(ParsePatience(value));
  }
  return words;
}

// Two pipes would lose the order of what goes to one place.
bool OutputsAreOne() {
  struct stat output {};
  struct stat errors {};
  return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

}  // namespace

int RunBypass(std::span<const std::string> arguments) {
  if (!arguments.empty() && (arguments[0] == "--help" || arguments[0] == "-h")) {
    std::fputs(kBypassHelp, stdout);
    return 0;
  }
  v1::OutsideRequest request;
  v1::OutsideRequest::Bypass& bypass = *request.mutable_bypass();
  size_t size = 0;
  for (const std::string& word : ReadBypassFlags(arguments, bypass)) {
    bypass.add_argv(word);
    size += word.size() + 1;
  }
  if (Trim(bypass.reason()).empty()) BadBypassUsage("give the user a reason");
  if (bypass.argv().empty() || bypass.argv(0).empty()) BadBypassUsage("no command given");
  if (bypass.reason().size() > kMaxReasonBytes) {
    throw ExitError(2, "the reason is longer than the limit of 1000 bytes; shorten it");
  }
  if (size > kMaxBypassBytes) {
    throw ExitError(2, "the command is longer than the limit of 64 KiB; put it in a script");
  }
  bypass.set_directory(CurrentDirectory());
  bypass.set_umask(umask(0));
  bypass.set_merge_output(OutputsAreOne());
  return RelayCommand(request);
}

int RunOutsideServer(std::span<const std::string> arguments) {
  if (arguments.size() != 1 || arguments[0].starts_with('-')) {
    throw ExitError(2, "usage: agentjail outside NAME, for a server in subprocesses.outside");
  }
  v1::OutsideRequest request;
  request.set_server(arguments[0]);
  return RelayCommand(request);
}

}  // namespace agentjail
