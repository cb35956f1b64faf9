#include "daemon/host/processes.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <charconv>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/host/local_host.h"

namespace agentjail {
namespace {

// From Linux 6.15; Debian's headers lack it.
struct PidfdInfo {
  uint64_t mask;
  uint64_t cgroup;
  uint32_t ids[11];
  int32_t exit_code;
};
constexpr unsigned long kPidfdGetInfo = _IOWR(0xFF, 11, PidfdInfo);
constexpr uint64_t kPidfdInfoExit = 1 << 3;

// A process that forks as fast as it is killed gets this many sweeps.
constexpr int kMaxSweeps = 200;

std::optional<int> ParseNumber(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<int> StatusOfReaped(int process) {
  PidfdInfo info{.mask = kPidfdInfoExit};
  if (ioctl(process, kPidfdGetInfo, &info) == -1 || (info.mask & kPidfdInfoExit) == 0)
    return std::nullopt;
  return info.exit_code;
}

std::optional<int> StatusOfZombie(pid_t pid) {
  const UniqueFd file(
      open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  char buffer[1024];
  const ssize_t size = file ? read(file.get(), buffer, sizeof buffer) : -1;
  const std::string_view line = Trim({buffer, size > 0 ? static_cast<size_t>(size) : 0});
  if (!line.substr(line.rfind(')') + 1).starts_with(" Z ")) return std::nullopt;
  return ParseNumber(line.substr(line.rfind(' ') + 1));
}

constexpr int kPeerPidfd = 77;  // SO_PEERPIDFD, which Debian's headers lack.

// Where the kernel can tell: whether the process that connected is gone, and its ID free for reuse.
bool PeerHasExited(int socket) {
  int process = -1;
  socklen_t size = sizeof process;
  if (getsockopt(socket, SOL_SOCKET, kPeerPidfd, &process, &size) == -1) {
    return errno != ENOPROTOOPT;
  }
  const UniqueFd owned(process);
  pollfd exited{.fd = process, .events = POLLIN};
  return poll(&exited, 1, 0) != 0;
}

// Returns the live processes that it signalled.
std::vector<UniqueFd> Sweep(int user_namespace) {
  static const std::optional<std::string> kOwn = ReadLink("/proc/self/ns/user");
  std::vector<UniqueFd> signalled;
  for (const DirectoryEntry& entry : ListDirectory("/proc", SIZE_MAX)) {
    const std::optional<int> pid = ParseNumber(entry.name);
    if (!pid) continue;
    const std::string link = "/proc/" + entry.name + "/ns/user";
    if (const auto name = ReadLink(link); !name || name == kOwn) continue;
    // The pidfd comes first, so that a reused number cannot turn the signal on a stranger.
    UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0)));
    const UniqueFd its_namespace(open(link.c_str(), O_RDONLY | O_CLOEXEC));
    if (!process || !its_namespace || HasExited(process.get())) continue;
    if (!IsWithinUserNamespace(its_namespace.get(), user_namespace)) continue;
    if (syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) == 0) {
      signalled.push_back(std::move(process));
    }
  }
  return signalled;
}

}  // namespace

std::optional<int> WaitStatusOf(int process, pid_t pid) {
  if (const auto status = StatusOfReaped(process)) return status;
  if (const auto status = StatusOfZombie(pid)) return status;
  return StatusOfReaped(process);  // Its parent may have reaped it just now.
}

bool IsWithinUserNamespace(int inner, int outer) {
  for (UniqueFd parent; inner != -1; inner = parent.get()) {
    if (IsSameFile(inner, outer)) return true;
    parent = UniqueFd(ioctl(inner, NS_GET_PARENT));
  }
  return false;
}

bool IsPeerInUserNamespace(int socket, int user_namespace) {
  const UniqueFd theirs =
      Open("/proc/" + std::to_string(PeerProcess(socket)) + "/ns/user", O_RDONLY);
  return IsSameFile(theirs.get(), user_namespace) && !PeerHasExited(socket);
}

size_t EndProcessesIn(int user_namespace) {
  size_t count = 0;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    const std::vector<UniqueFd> signalled = Sweep(user_namespace);
    if (signalled.empty()) break;
    count = std::max(count, signalled.size());
    pollfd last{.fd = signalled.back().get(), .events = POLLIN};
    poll(&last, 1, 10);
  }
  return count;
}

int KernelLandlockAbi() {
  return std::max(static_cast<int>(syscall(SYS_landlock_create_ruleset, nullptr, 0, 1)), 0);
}

UniqueFd MemoryFile(std::string_view content) {
  UniqueFd file(Check(memfd_create("agentjail", MFD_CLOEXEC), "memfd_create"));
  WriteAll(file.get(), content, "a memory file");
  Check(lseek(file.get(), 0, SEEK_SET), "rewind a memory file");
  return file;
}

}  // namespace agentjail
