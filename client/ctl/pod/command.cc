#include "client/ctl/pod/command.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/pod/frames.h"
#include "client/ctl/pod/home.h"

namespace agentjail::pod {
namespace {

constexpr size_t kMaxRehearsalBytes = 16 << 20;

class Launcher {
 public:
  explicit Launcher(const v1::PodOrders& orders)
      : orders_(orders), environment_(PrepareHome(orders)) {
    const bool is_there = access(orders.directory().c_str(), X_OK) == 0;
    environment_["PWD"] = directory_ = is_there ? orders.directory() : orders.project();
  }

  // So that a launch that cannot work fails while its user is there to see it.
  void Rehearse() const {
    RequireProgram(orders_.argv(0));
    Pipe said = MakePipe();
    const UniqueFd null = Open("/dev/null", O_RDWR);
    const pid_t child = Spawn({null.get(), null.get(), said.writer.get()}, "--profile-print");
    said.writer.reset();
    const std::string text = ReadAll(said.reader.get(), kMaxRehearsalBytes, "the launcher's words");
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0) throw Refusal(1, "in the pod, " + std::string(Trim(text)));
  }

  pid_t Spawn(const std::array<int, 3>& streams, const char* flag = nullptr) const {
    std::vector<std::string> argv = {JoinPath(ProgramDirectory(), "agentjail"), "run",
                                     "--policy=" + JoinPath(kSecret, kPolicyKey)};
    if (flag != nullptr) argv.emplace_back(flag);
    argv.emplace_back("--");
    argv.insert(argv.end(), orders_.argv().begin(), orders_.argv().end());
    const std::vector<std::string> entries = ToEntries(environment_);
    const pid_t child = Check(fork(), "fork");
    if (child != 0) return child;

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(streams[fd], fd);
    if (isatty(STDIN_FILENO) == 1) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    if (chdir(directory_.c_str()) == 0) {
      execve(argv[0].c_str(), ToPointers(argv).data(), ToPointers(entries).data());
    }
    PrintDiagnostic("agentjail", "cannot start in " + directory_);
    _exit(1);
  }

 private:
  void RequireProgram(const std::string& name) const {
    const bool searched = name.find('/') == name.npos;
    const auto has_it = [&](std::string_view place) {
      return access(JoinPath(JoinPath(directory_, place), name).c_str(), F_OK) == 0;
    };
    if (std::ranges::any_of(Split(searched ? Lookup(environment_, "PATH") : ".", ':'), has_it)) {
      return;
    }
    throw Refusal(127,
                  name + ": command not found in the pod; add it to the image, as with " +
                      "scripts/image " +
                      (orders_.agent().empty() ? "--apt PACKAGE" : "--agent " + orders_.agent()));
  }

  const v1::PodOrders& orders_;
  Environment environment_;
  std::string directory_;
};

void StartInTerminal(const Launcher& launcher, const v1::PodWindow& window, Command& command) {
  command.in_terminal = true;
  command.input = Open("/dev/ptmx", O_RDWR | O_NOCTTY);
  const int master = command.input.get();
  Check(grantpt(master) | unlockpt(master), "make a terminal");
  command.outputs[0].reset(Check(fcntl(master, F_DUPFD_CLOEXEC, 0), "make a terminal"));
  const UniqueFd terminal = Open(ptsname(master), O_RDWR | O_NOCTTY);
  command.Resize(window);
  command.pid = launcher.Spawn({terminal.get(), terminal.get(), terminal.get()});
}

void StartOnPipes(const Launcher& launcher, Command& command) {
  Pipe input = MakePipe();
  Pipe output = MakePipe();
  Pipe errors = MakePipe();
  command.pid = launcher.Spawn({input.reader.get(), output.writer.get(), errors.writer.get()});
  command.input = std::move(input.writer);
  command.outputs = {std::move(output.reader), std::move(errors.reader)};
}

}  // namespace

Command Command::Start(const v1::PodOrders& orders) {
  if (orders.argv().empty()) throw Refusal(2, "no command given");
  const Launcher launcher(orders);
  launcher.Rehearse();
  Command command;
  orders.has_window() ? StartInTerminal(launcher, orders.window(), command)
                      : StartOnPipes(launcher, command);
  for (const UniqueFd* end : {&command.input, &command.outputs[0], &command.outputs[1]}) {
    if (*end) SetNonBlocking(end->get());
  }
  if (orders.detach()) command.input.reset();
  return command;
}

void Command::Signal(int number) const {
  if (pid > 0) kill(-pid, number);
}

void Command::Resize(const v1::PodWindow& window) const {
  const winsize size{static_cast<uint16_t>(window.rows()), static_cast<uint16_t>(window.columns())};
  if (in_terminal && window.rows() > 0) ioctl(input.get(), TIOCSWINSZ, &size);
}

}  // namespace agentjail::pod
