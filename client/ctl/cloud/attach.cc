#include "client/ctl/cloud/attach.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <csignal>

#include "base/descriptors.h"
#include "base/files.h"

namespace agentjail::cloud {
namespace {

// Ctrl-], plain and as the two keyboard protocols that agents turn on send it.
constexpr std::string_view kDetachKeys[] = {"\035", "\033[93;5u", "\033[27;5;93~"};

// Turns off what a program that is still running would have turned off at its end.
constexpr std::string_view kPlainTerminal =
    "\033[?1047l\033[?25h\033[?2004l\033[?1000l\033[?1002l\033[?1003l\033[?1004l\033[?1006l"
    "\033[<u\033[>4m\033[0m\r\n";

class RawTerminal {
 public:
  explicit RawTerminal(bool wanted) : is_on_(wanted && tcgetattr(STDIN_FILENO, &before_) == 0) {
    termios raw = before_;
    cfmakeraw(&raw);
    if (is_on_) tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal() {
    std::string reset(is_on_ && !command_ended ? kPlainTerminal : "");
    pod::WriteSome(STDOUT_FILENO, reset);
    if (is_on_) tcsetattr(STDIN_FILENO, TCSADRAIN, &before_);
  }

  bool command_ended = false;

 private:
  termios before_{};
  const bool is_on_;
};

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGWINCH}) sigaddset(&signals, number);
    sigprocmask(SIG_BLOCK, &signals, &before_);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);  // In the background, the terminal then reads as ended.
    arrivals = OpenSignals(signals);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  UniqueFd arrivals;

 private:
  sigset_t before_{};
};

// Nothing if the signal means that the user is leaving.
std::optional<v1::PodFrame> FrameForSignal(int number) {
  v1::PodFrame frame;
  if (number == SIGINT) frame.set_interrupt(true);
  if (number == SIGWINCH) *frame.mutable_resize() = OwnWindow().value_or(v1::PodWindow());
  return number == SIGINT || number == SIGWINCH ? std::optional(frame) : std::nullopt;
}

// Likewise.
std::optional<v1::PodFrame> FrameForInput(bool raw) {
  const std::optional<std::string> bytes = pod::ReadSome(STDIN_FILENO);
  const auto is_typed = [&](std::string_view key) { return bytes == key; };
  if (raw && (!bytes || std::ranges::any_of(kDetachKeys, is_typed))) return std::nullopt;
  v1::PodFrame frame;
  bytes ? frame.set_input(*bytes) : frame.set_input_ended(true);
  return frame;
}

}  // namespace

std::optional<v1::PodWindow> OwnWindow() {
  winsize size{};
  if (isatty(STDIN_FILENO) != 1 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == -1) return {};
  v1::PodWindow window;
  window.set_rows(size.ws_row);
  window.set_columns(size.ws_col);
  return window;
}

PodLink::PodLink(const Cluster& cluster, const std::string& pod)
    : cluster_(cluster), kubectl_(cluster.Exec(pod, {"connect"}, /*own_group=*/true)) {}

v1::PodFrame PodLink::Ask(const v1::PodFrame& request) {
  kubectl_->Write(pod::EncodeFrame(request));
  try {
    return Receive();
  } catch (const PodEnded&) {
    v1::PodFrame answer;
    answer.set_ending(true);
    return answer;
  }
}

v1::PodFrame PodLink::Receive() {
  for (;;) {
    if (std::optional<v1::PodFrame> frame = frames_.Next()) return std::move(*frame);
    const std::string bytes = kubectl_->Read();
    frames_.Add(bytes);
    if (!bytes.empty()) continue;
    cluster_.Finish(*kubectl_);
    throw UserError("the pod closed the connection; run the command again");
  }
}

std::optional<int> PodLink::Attach(bool in_terminal) {
  const bool raw = in_terminal && OwnWindow();
  const BlockedSignals signals;
  RawTerminal terminal(raw);
  std::string unsent;
  for (bool reads_input = true;;) {
    while (const std::optional<v1::PodFrame> frame = frames_.Next()) {
      terminal.command_ended = frame->has_exit_status();
      if (terminal.command_ended) return frame->exit_status();
      WriteAll(STDOUT_FILENO, frame->output(), "standard output");
      WriteAll(STDERR_FILENO, frame->errors(), "standard error");
    }
    pollfd watched[] = {{kubectl_->output(), POLLIN},
                        {unsent.empty() ? -1 : kubectl_->input(), POLLOUT},
                        {reads_input && unsent.empty() ? STDIN_FILENO : -1, POLLIN},
                        {signals.arrivals.get(), POLLIN}};
    poll(watched, std::size(watched), -1);
    if (watched[0].revents != 0) {
      const std::optional<std::string> bytes = pod::ReadSome(kubectl_->output());
      if (!bytes) throw UserError("the connection to the pod was lost");
      frames_.Add(*bytes);
    }
    if (watched[2].revents != 0 || watched[3].revents != 0) {
      const std::optional<v1::PodFrame> frame =
          watched[3].revents != 0 ? FrameForSignal(ReadSignal(signals.arrivals.get()))
                                  : FrameForInput(raw);
      if (!frame) return std::nullopt;
      reads_input &= !frame->input_ended();
      unsent += pod::EncodeFrame(*frame);
    }
    if (!pod::WriteSome(kubectl_->input(), unsent)) unsent.clear();
  }
}

}  // namespace agentjail::cloud
