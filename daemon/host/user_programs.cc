#include "daemon/host/user_programs.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr std::chrono::seconds kPatience(10);
constexpr size_t kLongestOutput = size_t{1} << 20;

// Each names code or settings to load. A launch often has them point into the project.
constexpr const char* kSearchPaths[] = {"PATH",       "LD_LIBRARY_PATH", "LD_PRELOAD",
                                        "PYTHONPATH", "NODE_PATH",       "PERL5LIB",
                                        "RUBYLIB",    "BASH_ENV",        "GIT_EXEC_PATH"};

Environment OutsideEnvironment(const Spec& spec, const Host& host) {
  Environment environment = WithoutWritableSearchPaths(spec, host);
  for (const char* name :
       {"NODE_OPTIONS", "GIT_DIR", "GIT_WORK_TREE", "GIT_ASKPASS", "SSH_ASKPASS"}) {
    environment.erase(name);
  }
  environment["GIT_TERMINAL_PROMPT"] = "0";
  environment["GCM_INTERACTIVE"] = "never";
  return environment;
}

std::string FindOutside(const Spec& spec, const Host& host, const Environment& environment,
                        const std::string& name) {
  for (const std::string_view directory : Split(Lookup(environment, "PATH"), ':')) {
    std::string path = JoinPath(directory, name);
    if (!path.starts_with('/') || access(path.c_str(), X_OK) != 0) continue;
    if (!SandboxControls(spec, host, path)) return path;
    throw UserError(path + " does not run outside, since the sandbox can write it; move it");
  }
  throw UserError(name + " is not installed in a directory that the sandbox cannot write");
}

// `channel` becomes its standard input and output; with -1 it gets /dev/null.
pid_t SpawnOutside(const Spec& spec, const Host& host, const std::vector<std::string>& argv,
                   int channel) {
  const Environment environment = OutsideEnvironment(spec, host);
  const std::string program = FindOutside(spec, host, environment, argv.at(0));
  const std::vector<std::string> entries = ToEntries(environment);
  const std::vector<char*> arguments = ToPointers(argv);
  const std::vector<char*> variables = ToPointers(entries);
  const UniqueFd null = Open("/dev/null", O_RDWR);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, channel == -1 ? null.get() : channel, fd);
  }
  posix_spawn_file_actions_adddup2(&actions, null.get(), STDERR_FILENO);
  const int closing = CloseOnSpawnFrom(actions, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           static_cast<short>(POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF | closing));
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw UserError("start " + program + ": " + std::strerror(error));
  return pid;
}

// Returns whether the output ended in time.
bool ReadOutput(int channel, std::string& output) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (output.size() < kLongestOutput) {
    const auto left = (deadline - std::chrono::steady_clock::now()) / std::chrono::milliseconds(1);
    pollfd readable{.fd = channel, .events = POLLIN};
    if (left <= 0 || poll(&readable, 1, static_cast<int>(left)) == 0) return false;
    char block[4096];
    const ssize_t count = recv(channel, block, sizeof block, MSG_DONTWAIT);
    if (count > 0) {
      output.append(block, count);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      return true;
    }
  }
  return false;
}

int AwaitExit(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) == -1 && errno == EINTR) {
  }
  return status;
}

}  // namespace

bool SandboxControls(const Spec& spec, const Host& host, std::string_view path) {
  ResolvedPath resolved = ResolvePath(host, path);
  resolved.links.push_back(resolved.path);
  return std::ranges::any_of(resolved.links, [&](const std::string& step) {
    const PathRule& rule = spec.files.Governing(step);
    return rule.access == Access::kWrite && rule.backing == Backing::kHost;
  });
}

Environment WithoutWritableSearchPaths(const Spec& spec, const Host& host) {
  Environment environment = spec.launch_environment;
  for (const char* name : kSearchPaths) {
    std::vector<std::string> kept;
    for (const std::string_view path : Split(Lookup(environment, name), ':')) {
      if (path.starts_with('/') && !SandboxControls(spec, host, path)) kept.emplace_back(path);
    }
    environment.erase(name);
    if (!kept.empty()) environment[name] = Join(kept, ":");
  }
  return environment;
}

std::string AskOutside(const Spec& spec, const Host& host, const std::vector<std::string>& argv,
                       std::string_view input) {
  auto [ours, theirs] = MakeSocketPair(SOCK_STREAM);
  const pid_t pid = SpawnOutside(spec, host, argv, theirs.get());
  theirs.reset();
  send(ours.get(), input.data(), input.size(), MSG_NOSIGNAL);
  shutdown(ours.get(), SHUT_WR);
  std::string output;
  const bool ended = ReadOutput(ours.get(), output);
  if (!ended) kill(-pid, SIGKILL);
  if (AwaitExit(pid) != 0) {
    throw UserError("`" + ShellJoin(argv) + (ended ? "` failed outside" : "` hung outside"));
  }
  return output;
}

void StartOutside(const Spec& spec, const Host& host, const std::vector<std::string>& argv) {
  std::thread(AwaitExit, SpawnOutside(spec, host, argv, -1)).detach();
}

}  // namespace agentjail
