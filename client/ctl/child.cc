#include "client/ctl/child.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail::ctl {
namespace {

constexpr int kChildPatienceMilliseconds = 60'000;
constexpr size_t kMaxChildLineBytes = 1 << 20;

}  // namespace

Child::Child(const Invocation& invocation) : name_(invocation.argv.front()) {
  Pipe output = MakePipe();
  output_ = std::move(output.reader);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input_.reader.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDERR_FILENO);
  if (!invocation.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, invocation.directory.c_str());
  }
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(
      &pid_, invocation.program.c_str(), &actions, &attributes, ToPointers(invocation.argv).data(),
      invocation.environment ? ToPointers(*invocation.environment).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw UserError("cannot run " + invocation.program + ": " +
                    std::generic_category().message(error));
  }
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::Send(std::string_view text) const { WriteAll(input_.writer.get(), text, name_); }

std::optional<std::string> Child::ReadLine() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos && unread_.size() < kMaxChildLineBytes) {
    pollfd ready = {output_.get(), POLLIN};
    if (Check(poll(&ready, 1, kChildPatienceMilliseconds), "wait for", name_) == 0) {
      throw UserError(name_ + " did not answer in a minute");
    }
    char buffer[4096];
    const ssize_t count = Check(read(output_.get(), buffer, sizeof buffer), "read from", name_);
    if (count == 0) break;
    unread_.append(buffer, count);
  }
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, line.size() + 1);
  return line;
}

Child::Ending Child::Finish() {
  input_.writer.reset();
  std::string output;
  while (const auto line = ReadLine()) output += *line + "\n";
  int status = 0;
  Check(waitpid(std::exchange(pid_, 0), &status, 0), "wait for", name_);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          std::string(Trim(output))};
}

}  // namespace agentjail::ctl
