#include "client/outside/relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdint>

#include "base/descriptors.h"
#include "base/error.h"
#include "client/launcher/launch.h"
#include "client/outside/daemon_link.h"

namespace agentjail {
namespace {

// Copies one stream, a step whenever poll allows one, so that none holds up another.
class Pump {
 public:
  Pump(UniqueFd from, UniqueFd to) : from_(std::move(from)), to_(std::move(to)) {}

  bool done() const { return !to_; }

  pollfd Wanted() const {
    return pending_.empty() ? pollfd{from_.get(), POLLIN, 0} : pollfd{to_.get(), POLLOUT, 0};
  }

  void Step() {
    const ssize_t count = pending_.empty() ? Read() : Write();
    const bool failed = count == 0 || (count == -1 && errno != EAGAIN && errno != EINTR);
    if (failed || (left_ == 0 && pending_.empty())) Close();
  }

  // What the command left in the pipe still counts; a child that it left running does not.
  void EndAfterBuffered() {
    int buffered = 0;
    ioctl(from_.get(), FIONREAD, &buffered);
    left_ = buffered;
    if (left_ == 0 && pending_.empty()) Close();
  }

 private:
  ssize_t Read() {
    const ssize_t count = read(from_.get(), block_.data(), std::min(block_.size(), left_));
    if (count <= 0) return count;
    pending_ = {block_.data(), static_cast<size_t>(count)};
    left_ -= count;
    return count;
  }

  // A pipe that polls as writable takes this much without blocking.
  ssize_t Write() {
    const ssize_t count =
        write(to_.get(), pending_.data(), std::min<size_t>(pending_.size(), PIPE_BUF));
    if (count > 0) pending_.remove_prefix(count);
    return count;
  }

  void Close() {
    from_.reset();
    to_.reset();
    pending_ = {};
  }

  UniqueFd from_;
  UniqueFd to_;
  std::array<char, 65536> block_{};
  std::string_view pending_;
  size_t left_ = SIZE_MAX;
};

sigset_t RelayedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (int number = 1; number < NSIG; ++number) {
    // What nohup or a shell's `&` shields this process from does not reach the command either.
    struct sigaction action {};
    if (IsRelayedSignal(number) && sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler != SIG_IGN) {
      sigaddset(&signals, number);
    }
  }
  return signals;
}

void PassSignalOn(int signals, DaemonLink& link) {
  v1::OutsideEvent event;
  event.set_signal(ReadSignal(signals));
  try {
    link.channel().Send(event.SerializeAsString());
  } catch (const std::system_error&) {
    return;  // The command has ended, and its status is on the way.
  }
}

int EndAs(const v1::OutsideEvent& ending) {
  if (!ending.has_signal()) return static_cast<int>(ending.exit_status());
  const int number = static_cast<int>(ending.signal());
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  signal(number, SIG_DFL);
  raise(number);
  return 128 + number;
}

}  // namespace

int RelayCommand(const v1::OutsideRequest& request) {
  DaemonLink link(request);
  link.Answer();
  std::vector<UniqueFd> pipes = link.channel().TakeDescriptors();
  if (pipes.size() != 3) throw UserError("the command's pipes did not arrive; raise `ulimit -n`");

  signal(SIGPIPE, SIG_IGN);
  signal(SIGTTIN, SIG_IGN);  // In the background, the terminal then reads as ended.
  const sigset_t relayed = RelayedSignals();
  sigprocmask(SIG_BLOCK, &relayed, nullptr);
  const UniqueFd signals = OpenSignals(relayed);
  std::array pumps = {Pump(UniqueFd(STDIN_FILENO), std::move(pipes[0])),
                      Pump(std::move(pipes[1]), UniqueFd(STDOUT_FILENO)),
                      Pump(std::move(pipes[2]), UniqueFd(dup(STDERR_FILENO)))};

  // If the daemon restarts, the command runs on, and its pipes with it.
  bool linked = true;
  std::optional<v1::OutsideEvent> ending;
  while (linked || !pumps[1].done() || !pumps[2].done()) {
    pollfd watched[] = {pumps[0].Wanted(),
                        pumps[1].Wanted(),
                        pumps[2].Wanted(),
                        {linked ? signals.get() : -1, POLLIN, 0},
                        {linked ? link.channel().fd() : -1, POLLIN, 0}};
    const bool buffered = linked && link.channel().HasBuffered();
    if (poll(watched, std::size(watched), buffered ? 0 : -1) == -1) continue;
    for (size_t i = 0; i < pumps.size(); ++i) {
      if (watched[i].revents != 0) pumps[i].Step();
    }
    if (watched[3].revents != 0) PassSignalOn(signals.get(), link);
    if (watched[4].revents == 0 && !buffered) continue;
    linked = false;
    ending = link.Next();
    sigprocmask(SIG_UNBLOCK, &relayed, nullptr);
    if (!ending) continue;
    pumps[1].EndAfterBuffered();
    pumps[2].EndAfterBuffered();
  }
  if (ending) return EndAs(*ending);
  throw ExitError(kNotRunStatus, "the command ran, but the daemon stopped and its status is lost");
}

}  // namespace agentjail
