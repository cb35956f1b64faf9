#include "base/system.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/supervision.h"

namespace agentjail {

System ThisSystem() { return System::kLinux; }

timespec ChangeTime(const struct stat& status) { return status.st_ctim; }
timespec ModificationTime(const struct stat& status) { return status.st_mtim; }

UniqueFd OpenWithoutLinks(int root, const std::string& directory) {
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  const std::string path = root == AT_FDCWD ? directory : "." + directory;
  return UniqueFd(static_cast<int>(
      Check(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how), "open", directory)));
}

UniqueFd OpenDirectoryHandle(const std::string& directory) {
  return Open(directory, O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

std::string PathThrough(int directory) { return "/proc/self/fd/" + std::to_string(directory); }

int RenameIfAbsent(const std::string& from, const std::string& to) {
  return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
}

std::string ProgramPath() {
  auto program = ReadLink("/proc/self/exe");
  if (!program) ThrowErrno("readlink", "/proc/self/exe");
  return std::move(*program);
}

void NameThisThread(const char* name) { pthread_setname_np(pthread_self(), name); }

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool IsConfinedInPlace() { return prctl(kAskIfSupervised) == 0; }

std::string UserTemporaryDirectory() { return ""; }

UniqueFd OpenProcess(pid_t pid) {
  return UniqueFd(static_cast<int>(Check(syscall(SYS_pidfd_open, pid, 0), "watch a process")));
}

pid_t PeerProcess(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  Check(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "identify a caller");
  return peer.pid;
}

// Not fork: the libraries' fork handlers have nothing to do for such a child.
pid_t ForkToExec() { return Check(_Fork(), "fork"); }

void CloseFrom(int first) { closefrom(first); }

void ExecProgram(const char* program, char* const* argv, char* const* environment) {
  execvpe(program, argv, environment);
}

int CloseOnSpawnFrom(posix_spawn_file_actions_t& actions, int first) {
  posix_spawn_file_actions_addclosefrom_np(&actions, first);
  return 0;
}

}  // namespace agentjail
