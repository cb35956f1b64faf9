#include "client/launcher/session_launch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/session_log.h"
#include "base/session_names.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

constexpr size_t kMaxLaunchReport = 1 << 16;
constexpr size_t kOutputBlockBytes = 1 << 16;

// Empty at the end of input.
std::string ReadOutput(int output) {
  std::string block(kOutputBlockBytes, '\0');
  block.resize(Check(read(output, block.data(), block.size()), "read the command's output"));
  return block;
}

// Collects what the launcher prints, until it reports or ends. Returns whether it reported.
bool AwaitReport(int report, int output, std::string& printed) {
  // In this order, so that poll sees all that was printed before the report.
  for (pollfd sources[] = {{report, POLLIN}, {output, POLLIN}};;) {
    Check(poll(sources, std::size(sources), -1), "wait for the launch");
    if (char byte = 0; sources[1].revents == 0) return read(report, &byte, 1) == 1;
    const std::string block = ReadOutput(output);
    if (block.empty()) return false;
    if (printed.size() < kMaxLaunchReport) printed += block;
  }
}

// The log's writer stays outside the sandbox, so the command cannot get round the log's bound. It
// keeps nothing of the caller's, and ends when all that could write to `output` have.
[[noreturn]] void BecomeLogWriter(const std::string& path, int output, int go_on) try {
  Check(setsid(), "leave the terminal");
  Check(chdir("/"), "enter", "/");
  signal(SIGXFSZ, SIG_IGN);
  dup2(output, STDIN_FILENO);
  dup2(go_on, STDOUT_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  CloseFrom(STDERR_FILENO + 1);
  {
    SessionLogWriter log(path);
    WriteAll(STDOUT_FILENO, "y", "the launch");
    for (std::string block; !(block = ReadOutput(STDIN_FILENO)).empty();) log.Add(block);
  }
  _exit(0);
} catch (const std::exception&) {
  _exit(1);
}

[[noreturn]] void AwaitStart(const std::string& name, pid_t child, int report, int output,
                             int go_on) {
  std::string printed;
  const bool ready = AwaitReport(report, output, printed);
  int status = 0;
  if (!ready) {
    // It prints the cause after it has let go of the report.
    waitpid(child, &status, 0);
    if (pollfd more{output, POLLIN}; poll(&more, 1, 0) == 1) printed += ReadOutput(output);
  }
  for (const std::string_view line : Split(printed, '\n')) {
    if (!line.empty()) std::fprintf(stderr, "%s\n", Printable(line).c_str());
  }
  if (!ready) std::exit(WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : 1);
  const std::string path = SessionLog(StateDirectory(HomeDirectory()), name);
  MakeDirectories(std::string(ParentOf(path)));
  SessionLogWriter(path).Add(printed);  // Here, where a failure can still be told.
  if (Check(fork(), "fork") == 0) BecomeLogWriter(path, output, go_on);
  std::printf("%s\n", name.c_str());
  PrintDiagnostic("agentjail",
                  "it runs in the background; to watch: agentjailctl session logs -f " + name);
  std::exit(0);
}

}  // namespace

void LaunchInCloud(const ShieldFlags& flags, const std::string& agent,
                   const std::vector<std::string>& command) {
  std::vector<std::string> argv = {JoinPath(ProgramDirectory(), "agentjailctl"), "session",
                                   "launch", "--cloud"};
  if (!flags.session.empty()) argv.push_back("--session=" + flags.session);
  if (!agent.empty()) argv.push_back("--agent=" + agent);
  if (!flags.policy_file.empty()) argv.push_back("--policy=" + flags.policy_file);
  if (flags.detach) argv.emplace_back("--detach");
  if (flags.yes) argv.emplace_back("--yes");
  for (const v1::FlagSetting& setting : flags.settings) {
    argv.push_back("--setting=" + setting.flag() + "," + setting.key() + "," + setting.value());
  }
  argv.emplace_back("--");
  argv.insert(argv.end(), command.begin(), command.end());
  Exec(argv[0], argv, environ);
}

Detachment::Detachment(const ShieldFlags& flags) {
  if (!flags.detach) return;
  Pipe output = MakePipe();
  Pipe report = MakePipe();
  Pipe go_on = MakePipe();
  if (const pid_t child = Check(fork(), "fork"); child != 0) {
    output.writer.reset();
    report.writer.reset();
    AwaitStart(flags.session, child, report.reader.get(), output.reader.get(), go_on.writer.get());
  }
  report_ = std::move(report.writer);
  go_on_ = std::move(go_on.reader);
  Check(setsid(), "leave the terminal");
  Check(dup2(Open("/dev/null", O_RDONLY).get(), STDIN_FILENO), "dup");
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    Check(dup2(output.writer.get(), stream), "dup");
  }
}

void Detachment::ReportStart() {
  if (!report_) return;
  WriteAll(report_.get(), "y", "the launch's report");
  if (char byte = 0; read(go_on_.get(), &byte, 1) != 1) {
    throw UserError("the session's log could not be started, so nothing ran");
  }
}

}  // namespace agentjail
