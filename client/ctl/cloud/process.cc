#include "client/ctl/cloud/process.h"

#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include "base/descriptors.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/pod/frames.h"

namespace agentjail::cloud {
namespace {

constexpr size_t kMaxProcessOutput = size_t{256} << 20;

volatile std::sig_atomic_t interrupted = 0;
bool threw_interrupted = false;

void ThrowIfInterrupted() {
  if (interrupted == 0) return;
  interrupted = 0;
  threw_interrupted = true;
  throw UserError("interrupted");
}

// Returns false if the time passed first.
bool Await(int fd, short event, int milliseconds) {
  pollfd wanted = {fd, event};
  int ready = -1;
  while (ready == -1) {
    ThrowIfInterrupted();
    ready = poll(&wanted, 1, milliseconds);
  }
  ThrowIfInterrupted();
  return ready > 0;
}

}  // namespace

void CatchInterrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal(number, SIG_IGN) != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

void StopCatchingInterrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal(number, SIG_DFL) == SIG_IGN) signal(number, SIG_IGN);
  }
  if (interrupted != 0 || threw_interrupted) throw UserError("interrupted");
}

Process::Process(const std::vector<std::string>& argv, bool own_group) {
  if (!errors_) ThrowErrno("make", "a temporary file");
  Pipe input = MakePipe();
  Pipe output = MakePipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.reader.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(errors_.get()), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, own_group ? POSIX_SPAWN_SETPGROUP : 0);
  const int error =
      posix_spawnp(&pid_, argv[0].c_str(), &actions, &attributes, ToPointers(argv).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw UserError("cannot run " + argv[0] + ": " + std::generic_category().message(error) +
                    "; remote sessions need it on PATH");
  }
  input_ = std::move(input.writer);
  output_ = std::move(output.reader);
  pod::SetNonBlocking(input_.get());
}

Process::~Process() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::Write(std::string_view bytes) const {
  const auto before = signal(SIGPIPE, SIG_IGN);
  std::string unsent(bytes);
  while (!unsent.empty() && Await(input(), POLLOUT, -1) && pod::WriteSome(input(), unsent)) {
  }
  signal(SIGPIPE, before);
  return unsent.empty();
}

bool Process::AwaitOutput(int milliseconds) const { return Await(output(), POLLIN, milliseconds); }

std::string Process::Read() const {
  AwaitOutput(-1);
  return pod::ReadSome(output()).value_or("");
}

Process::Ending Process::Finish() {
  input_.reset();
  Ending ending;
  for (std::string block; !(block = Read()).empty();) {
    ending.output += block;
    if (ending.output.size() > kMaxProcessOutput)
      throw UserError("the cluster's answer is too long");
  }
  int status = -1;
  while (waitpid(pid_, &status, 0) == -1 && errno == EINTR) ThrowIfInterrupted();
  pid_ = 0;
  ending.succeeded = status == 0;
  lseek(fileno(errors_.get()), 0, SEEK_SET);
  ending.errors = Trim(ReadAll(fileno(errors_.get()), kMaxProcessOutput, "its errors"));
  return ending;
}

}  // namespace agentjail::cloud
