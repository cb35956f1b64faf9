#include "client/launcher/session_launch.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstdio>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/session_names.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

constexpr size_t kMaxLaunchReport = 1 << 16;

// Until the command runs, all that is in the log past `start` is the launcher's own.
[[noreturn]] void AwaitStart(const std::string& name, pid_t child, int report, int log,
                             const std::string& path, off_t start) {
  off_t end = 0;
  const bool started = read(report, &end, sizeof end) == sizeof end;
  int status = 0;
  if (!started) waitpid(child, &status, 0);
  std::string text(started ? std::min<size_t>(end - start, kMaxLaunchReport) : kMaxLaunchReport, 0);
  text.resize(Check(pread(log, text.data(), text.size(), start), "read", path));
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.empty()) std::fprintf(stderr, "%s\n", Printable(line).c_str());
  }
  if (!started) {
    if (start == 0 &&
        access(SessionDirectory(StateDirectory(HomeDirectory()), name).c_str(), F_OK) == -1) {
      unlink(path.c_str());
    }
    std::exit(WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : 1);
  }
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
  const std::string state = StateDirectory(HomeDirectory());
  EnsureStateDirectory(state);
  const std::string path = SessionLog(state, flags.session);
  MakeDirectories(std::string(ParentOf(path)));
  const UniqueFd log = Open(path, O_RDWR | O_CREAT | O_APPEND, 0600);
  const off_t start = Check(lseek(log.get(), 0, SEEK_END), "examine", path);
  Pipe report = MakePipe();
  if (const pid_t child = Check(fork(), "fork"); child != 0) {
    report.writer.reset();
    AwaitStart(flags.session, child, report.reader.get(), log.get(), path, start);
  }
  report_ = std::move(report.writer);
  Check(setsid(), "leave the terminal");
  Check(dup2(Open("/dev/null", O_RDONLY).get(), STDIN_FILENO), "dup");
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) Check(dup2(log.get(), stream), "dup");
}

void Detachment::ReportStart() {
  if (!report_) return;
  const off_t end = lseek(STDERR_FILENO, 0, SEEK_END);
  WriteAll(report_.get(), {reinterpret_cast<const char*>(&end), sizeof end}, "the launch's report");
  report_.reset();
}

}  // namespace agentjail
