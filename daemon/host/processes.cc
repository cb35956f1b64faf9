#include "daemon/host/processes.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>

#include <csignal>

#include "base/environment.h"
#include "base/error.h"

namespace agentjail {

bool HasExited(int process) {
  pollfd watched{.fd = process, .events = POLLIN};
  return poll(&watched, 1, 0) == 1;
}

bool IsSameFile(int one, int other) {
  struct stat first {};
  struct stat second {};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

pid_t Spawn(const std::vector<std::string>& argv, const std::vector<int>& descriptors) {
  // Out of the way first, so that none is overwritten before its turn.
  std::vector<UniqueFd> moved;
  moved.reserve(descriptors.size());
  for (const int fd : descriptors) {
    moved.emplace_back(
        Check(fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(descriptors.size())), "dup"));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t i = 0; i < moved.size(); ++i) {
    posix_spawn_file_actions_adddup2(&actions, moved[i].get(), static_cast<int>(i));
  }
  const int closing = CloseOnSpawnFrom(actions, static_cast<int>(moved.size()));
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | closing));
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, argv[0].c_str(), &actions, &attributes, ToPointers(argv).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "run " + argv[0]);
  return pid;
}

}  // namespace agentjail
