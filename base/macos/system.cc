#include "base/system.h"

#include <fcntl.h>
#include <libproc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysctl.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/macos/kqueue.h"

// In libSystem, but in no public header.
extern "C" int sandbox_check(pid_t process, const char* operation, int filter, ...);

namespace agentjail {

System ThisSystem() { return System::kMacos; }

timespec ChangeTime(const struct stat& status) { return status.st_ctimespec; }
timespec ModificationTime(const struct stat& status) { return status.st_mtimespec; }

UniqueFd OpenWithoutLinks(int root, const std::string& directory) {
  const std::string path = root == AT_FDCWD ? directory : "." + directory;
  return UniqueFd(
      Check(openat(root, path.c_str(), O_SEARCH | O_NOFOLLOW_ANY | O_CLOEXEC), "open", directory));
}

UniqueFd OpenDirectoryHandle(const std::string& directory) {
  return Open(directory, O_SEARCH | O_NOFOLLOW);
}

std::string PathThrough(int directory) {
  char path[PATH_MAX];
  Check(fcntl(directory, F_GETPATH, path), "find an open directory");
  return path;
}

int RenameIfAbsent(const std::string& from, const std::string& to) {
  return renamex_np(from.c_str(), to.c_str(), RENAME_EXCL);
}

std::string ProgramPath() {
  char path[PROC_PIDPATHINFO_MAXSIZE];
  if (proc_pidpath(getpid(), path, sizeof path) <= 0) ThrowErrno("find this program");
  return path;
}

void NameThisThread(const char* name) { pthread_setname_np(name); }

// The hard limit is "unlimited", which setrlimit may refuse.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  int most = OPEN_MAX;
  size_t size = sizeof most;
  sysctlbyname("kern.maxfilesperproc", &most, &size, nullptr, 0);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, most);
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Any profile answers yes, so the variable tells ours from another program's.
bool IsConfinedInPlace() {
  return std::getenv("AGENTJAIL_INSIDE") != nullptr && sandbox_check(getpid(), nullptr, 0) == 1;
}

std::string UserTemporaryDirectory() {
  char given[PATH_MAX];
  char resolved[PATH_MAX];
  const bool found = confstr(_CS_DARWIN_USER_TEMP_DIR, given, sizeof given) > 0 &&
                     realpath(given, resolved) != nullptr;
  return found ? resolved : "";
}

UniqueFd OpenProcess(pid_t pid) {
  UniqueFd queue = MakeKqueue();
  const auto watch = [&](uint32_t notes) {
    return ChangeKqueue(queue.get(), pid, EVFILT_PROC, EV_ADD, notes) == 0;
  };
  // The status is told only to a process that may signal the other.
  if (watch(NOTE_EXIT | NOTE_EXITSTATUS) || watch(NOTE_EXIT)) return queue;
  if (errno != ESRCH) ThrowErrno("watch a process");
  // It has exited already, and kqueue refuses even one that nobody has waited for yet.
  Check(ChangeKqueue(queue.get(), 0, EVFILT_USER, EV_ADD), "watch a process");
  Check(ChangeKqueue(queue.get(), 0, EVFILT_USER, 0, NOTE_TRIGGER), "watch a process");
  return queue;
}

pid_t PeerProcess(int socket) {
  pid_t pid = 0;
  socklen_t size = sizeof pid;
  Check(getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &pid, &size), "identify a caller");
  return pid;
}

pid_t ForkToExec() { return Check(fork(), "fork"); }

void CloseFrom(int first) {
  proc_fdinfo open[256];
  for (bool closed_any = true; closed_any;) {
    const int size = proc_pidinfo(getpid(), PROC_PIDLISTFDS, 0, open, sizeof open);
    if (size <= 0) {
      for (int fd = first, end = getdtablesize(); fd < end; ++fd) close(fd);
      return;
    }
    closed_any = false;
    for (size_t i = 0; i < size / sizeof *open; ++i) {
      if (open[i].proc_fd < first) continue;
      close(open[i].proc_fd);
      closed_any = true;
    }
    if (size < static_cast<int>(sizeof open)) return;
  }
}

void ExecProgram(const char* program, char* const* argv, char* const* environment) {
  char** const own = std::exchange(environ, const_cast<char**>(environment));
  execvp(program, argv);
  environ = own;
}

int CloseOnSpawnFrom(posix_spawn_file_actions_t&, int) { return POSIX_SPAWN_CLOEXEC_DEFAULT; }

}  // namespace agentjail
