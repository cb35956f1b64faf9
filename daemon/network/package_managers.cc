#include "daemon/network/package_managers.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <csignal>
#include <optional>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace agentjail {
namespace {

constexpr auto kPackageManagerLimit = std::chrono::seconds(12);
constexpr size_t kMaxPackageManagerOutput = 1 << 20;

bool SandboxCanWrite(const Spec& spec, const std::string& path) {
  char real[PATH_MAX];
  const auto writable = [&](std::string_view at) {
    return spec.files.Governing(at).access == Access::kWrite ||
           (Contains(spec.project, at) && !Contains(spec.project, spec.home));
  };
  return writable(NormalizePath(path)) || (realpath(path.c_str(), real) && writable(real));
}

std::vector<std::string> TrustedPath(const Spec& spec) {
  std::vector<std::string> directories;
  for (const std::string_view entry : Split(Lookup(spec.launch_environment, "PATH"), ':')) {
    std::string directory(entry);
    // Any project's node_modules may have been written by another sandbox.
    if (entry.starts_with('/') && entry.find("/node_modules/.bin") == entry.npos &&
        !SandboxCanWrite(spec, directory)) {
      directories.push_back(std::move(directory));
    }
  }
  return directories;
}

// pnpm and yarn take settings, and even code, from their directory and those above it.
bool SandboxCanSteerFromHome(const Spec& spec) {
  for (std::string directory = spec.home;; directory = std::string(ParentOf(directory))) {
    for (const char* name : {".npmrc", ".yarnrc", ".yarnrc.yml", "package.json", ".pnpmfile.cjs",
                             "pnpm-workspace.yaml"}) {
      const std::string path = JoinPath(directory, name);
      if (access(path.c_str(), F_OK) == 0 && SandboxCanWrite(spec, path)) return true;
    }
    if (directory == "/") return false;
  }
}

// The user's variables, since .npmrc may refer to any, less those that bring in the project.
Environment PackageManagerEnvironment(const Spec& spec, const std::vector<std::string>& path) {
  Environment environment = spec.launch_environment;
  std::erase_if(environment, [&](const auto& variable) {
    const auto& [name, value] = variable;
    return name.starts_with("LD_") || name == "NODE_OPTIONS" || name == "NODE_PATH" ||
           name == "BASH_ENV" || name == "ENV" ||
           (value.starts_with('/') && SandboxCanWrite(spec, value));
  });
  environment["HOME"] = environment["PWD"] = spec.home;
  environment["PATH"] = Join(path, ":");
  environment["npm_config_logs_max"] = "0";
  environment["npm_config_update_notifier"] = "false";
  environment["COREPACK_ENABLE_NETWORK"] = environment["COREPACK_ENABLE_AUTO_PIN"] = "0";
  environment["NODE_DISABLE_COMPILE_CACHE"] = "1";
  return environment;
}

// A running package manager, which ends with its children when this is destroyed.
class Query {
 public:
  Query(const std::vector<std::string>& argv, const Environment& environment,
        const std::string& directory) {
    Pipe ends = MakePipe();
    output_ = std::move(ends.reader);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends.writer.get(), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int closing = CloseOnSpawnFrom(actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(
        &attributes, static_cast<short>(POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | closing));
    const std::vector<std::string> entries = ToEntries(environment);
    if (posix_spawn(&pid_, argv[0].c_str(), &actions, &attributes, ToPointers(argv).data(),
                    ToPointers(entries).data()) != 0) {
      pid_ = 0;
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
  }

  Query(Query&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), output_(std::move(other.output_)) {}

  ~Query() {
    if (pid_ == 0) return;
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // Nothing if it has not finished by `deadline`.
  std::optional<std::string> Output(std::chrono::steady_clock::time_point deadline) const {
    std::string text;
    while (text.size() < kMaxPackageManagerOutput) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      pollfd ready{output_.get(), POLLIN, 0};
      if (poll(&ready, 1, std::max<int>(left.count(), 0)) != 1) return std::nullopt;
      char buffer[16384];
      const ssize_t count = read(output_.get(), buffer, sizeof buffer);
      if (count <= 0) break;
      text.append(buffer, count);
    }
    return text;
  }

 private:
  pid_t pid_ = 0;
  UniqueFd output_;
};

}  // namespace

bool AskPackageManagers(const Spec& spec, RegistryReport& report) {
  // --global keeps npm from looking for a project above HOME.
  std::vector<std::vector<std::string>> commands = {
      {"npm", "config", "list", "--json", "--global"}};
  if (!SandboxCanSteerFromHome(spec)) {
    commands.push_back({"pnpm", "config", "list", "--json"});
    commands.push_back({"pnpm", "config", "get", "registry"});
    commands.push_back({"yarn", "config", "list", "--json"});
    commands.push_back({"yarn", "config", "get", "npmRegistryServer"});
    commands.push_back({"yarn", "config", "get", "npmScopes", "--json"});
  }
  const std::vector<std::string> path = TrustedPath(spec);
  const Environment environment = PackageManagerEnvironment(spec, path);
  std::vector<Query> queries;
  for (std::vector<std::string>& command : commands) {
    const auto directory = std::ranges::find_if(path, [&](const std::string& candidate) {
      const std::string program = JoinPath(candidate, command[0]);
      return access(program.c_str(), X_OK) == 0 && !SandboxCanWrite(spec, program);
    });
    if (directory == path.end()) continue;
    command[0] = JoinPath(*directory, command[0]);
    queries.emplace_back(command, environment, spec.home);
  }

  const auto deadline = std::chrono::steady_clock::now() + kPackageManagerLimit;
  bool complete = true;
  for (const Query& query : queries) {
    const auto output = query.Output(deadline);
    if (output) ReadRegistryOutput(*output, report);
    complete = complete && output;
  }
  return complete;
}

}  // namespace agentjail
