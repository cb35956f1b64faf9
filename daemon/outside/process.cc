#include "daemon/outside/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/descriptors.h"
#include "daemon/host/processes.h"
#include "daemon/outside/caller.h"

namespace agentjail::outside {
namespace {

constexpr int kGraceMilliseconds = 2000;
constexpr rlim_t kUsualDescriptorLimit = 1024;  // More breaks programs that use select.

// The sandbox may have put a link in the place of the directory that the person saw.
UniqueFd OpenAsSeen(const std::string& directory) {
  try {
    return OpenWithoutLinks(AT_FDCWD, directory);
  } catch (const std::system_error&) {
    throw UserError(directory + " was moved or removed; ask again from a directory that exists");
  }
}

// The daemon has threads, so this may call only what is safe in a signal handler.
[[noreturn]] void BecomeCommand(const Command& command, char** argv, char** environment,
                                int directory, std::array<int, 3> streams, int report) {
  setsid();
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  umask(command.umask);
  if (fchdir(directory) == 0) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(streams[fd], fd);
    report = dup2(report, STDERR_FILENO + 1);
    fcntl(report, F_SETFD, FD_CLOEXEC);
    CloseFrom(report + 1);
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = std::min(limit.rlim_cur, kUsualDescriptorLimit);
    setrlimit(RLIMIT_NOFILE, &limit);
    ExecProgram(command.program.c_str(), argv, environment);
  }
  const int error = errno;
  _exit(write(report, &error, sizeof error) == -1 ? 127 : 126);
}

}  // namespace

Process::Process(const Command& command) {
  const UniqueFd directory = OpenAsSeen(command.directory);
  const std::vector<std::string> entries = ToEntries(command.environment);
  std::vector<char*> argv = ToPointers(command.argv);
  std::vector<char*> environment = ToPointers(entries);
  Pipe input = MakePipe();
  Pipe output = MakePipe();
  Pipe errors = MakePipe();
  Pipe report = MakePipe();
  const pid_t pid = ForkToExec();
  if (pid == 0) {
    const int error_stream = (command.merge_output ? output : errors).writer.get();
    BecomeCommand(command, argv.data(), environment.data(), directory.get(),
                  {input.reader.get(), output.writer.get(), error_stream}, report.writer.get());
  }
  pid_ = pid;
  report.writer.reset();
  if (int error = 0; read(report.reader.get(), &error, sizeof error) > 0) {
    Wait();
    throw CannotRun(error == ENOENT ? 127 : 126, command.program + ": " + std::strerror(error));
  }
  handle_ = OpenProcess(pid_);
  pipes_ = {std::move(input.writer), std::move(output.reader), std::move(errors.reader)};
}

Process::~Process() {
  if (pid_ == 0) return;
  Signal(SIGTERM);
  pollfd gone{.fd = exited(), .events = POLLIN};
  poll(&gone, 1, kGraceMilliseconds);
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int number) const {
  if (pid_ != 0) kill(-pid_, number);
}

int Process::Wait() {
  int status = 0;
  while (waitpid(pid_, &status, 0) == -1 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

}  // namespace agentjail::outside
