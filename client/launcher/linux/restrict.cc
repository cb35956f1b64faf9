#include "client/launcher/linux/restrict.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstring>
#include <memory>
#include <vector>

#include "base/error.h"

namespace agentjail {
namespace {

// Debian's headers stop at Landlock ABI 2.
constexpr uint64_t kExecute = 0x1;
constexpr uint64_t kWriteFile = 0x2;
constexpr uint64_t kReadFile = 0x4;
constexpr uint64_t kReadDirectory = 0x8;
constexpr uint64_t kMakeDevices = 0x40 | 0x800;
constexpr uint64_t kFirstRights = 0x1fff;
constexpr uint64_t kRefer = 0x2000;              // ABI 2.
constexpr uint64_t kTruncate = 0x4000;           // ABI 3.
constexpr uint64_t kResolveUnix = 0x10000;       // ABI 9.
constexpr uint64_t kScopeAbstractSockets = 0x1;  // ABI 6, like the next.
constexpr uint64_t kScopeSignals = 0x2;
constexpr uint64_t kReadRights = kExecute | kReadFile | kReadDirectory;
constexpr uint64_t kWriteRights = (kFirstRights | kRefer | kTruncate) & ~kMakeDevices;
constexpr uint64_t kFileRights = kExecute | kWriteFile | kReadFile | kTruncate | kResolveUnix;

struct RulesetAttributes {
  uint64_t files;
  uint64_t network;
  uint64_t scopes;
};

struct [[gnu::packed]] PathBeneath {
  uint64_t rights;
  int32_t fd;
};

class Ruleset {
 public:
  explicit Ruleset(uint64_t scopes) {
    const int abi = LandlockAbi();
    handled_ = kFirstRights | (abi >= 2 ? kRefer : 0) | (abi >= 3 ? kTruncate : 0) |
               (abi >= 9 ? kResolveUnix : 0);
    const RulesetAttributes attributes{.files = handled_, .scopes = abi >= 6 ? scopes : 0};
    fd_.reset(static_cast<int>(
        Check(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
              "create a Landlock ruleset")));
  }

  void Allow(int fd, uint64_t rights, std::string_view name) {
    struct stat status {};
    Check(fstat(fd, &status), "examine", name);
    const PathBeneath rule{rights & handled_ & (S_ISDIR(status.st_mode) ? ~0ULL : kFileRights), fd};
    // A pipe, a socket or a memfd takes no rule, and needs none.
    if (syscall(SYS_landlock_add_rule, fd_.get(), 1, &rule, 0) == -1 && errno != EBADFD) {
      ThrowErrno("grant", name);
    }
  }

  void Enforce() { Check(syscall(SYS_landlock_restrict_self, fd_.get(), 0), "enforce Landlock"); }

 private:
  uint64_t handled_ = 0;
  UniqueFd fd_;
};

// /dev/stdout and the like reopen the file that the caller opened.
void AllowStandardStreams(Ruleset& ruleset) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    struct stat status {};
    const int flags = fcntl(fd, F_GETFL);
    if (flags == -1 || fstat(fd, &status) == -1 || S_ISDIR(status.st_mode)) continue;
    const int mode = flags & O_ACCMODE;
    ruleset.Allow(
        fd, (mode != O_WRONLY ? kReadFile : 0) | (mode != O_RDONLY ? kWriteFile | kTruncate : 0),
        "a standard stream");
  }
}

}  // namespace

int LandlockAbi() {
  return std::max(0, static_cast<int>(syscall(SYS_landlock_create_ruleset, nullptr, 0, 1)));
}

void DropCapabilities() {
  // The caller may be root, who would otherwise get every capability back from exec.
  Check(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED), "set securebits");
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; ++capability) {
  }
  if (errno != EINVAL) ThrowErrno("drop the bounding set");
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[2] = {};
  Check(syscall(SYS_capset, &header, none), "drop capabilities");
  Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void RestrictPaths(const v1::Confinement& confinement) {
  Ruleset ruleset(kScopeSignals | (confinement.any_abstract_socket() ? 0 : kScopeAbstractSockets));
  for (const v1::LandlockGrant& grant : confinement.grants()) {
    const UniqueFd path(open(grant.path().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!path) continue;  // A missing grant only narrows.
    ruleset.Allow(path.get(),
                  (grant.read() ? kReadRights : 0) | (grant.write() ? kWriteRights : 0) |
                      (grant.connect() ? kResolveUnix : 0),
                  grant.path());
  }
  AllowStandardStreams(ruleset);
  ruleset.Enforce();
}

void CloseInheritedDescriptors() {
  const std::unique_ptr<DIR, int (*)(DIR*)> table(opendir("/proc/self/fd"), closedir);
  if (!table) ThrowErrno("open", "/proc/self/fd");
  while (const dirent* entry = readdir(table.get())) {
    const int fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    struct stat status {};
    if (fd <= STDERR_FILENO || (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))) continue;
    Check(fcntl(fd, F_SETFD, FD_CLOEXEC), "close an inherited descriptor");
  }
}

UniqueFd InstallSyscallFilter(const v1::Confinement& confinement) {
  std::vector<sock_filter> code(confinement.seccomp().size() / sizeof(sock_filter));
  std::memcpy(code.data(), confinement.seccomp().data(), code.size() * sizeof(sock_filter));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  // The filter is no reason to slow every process down with speculation barriers.
  const auto install = [&](unsigned long flags) {
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &program);
  };
  if (!confinement.seccomp_notifies()) {
    Check(install(0), "install the seccomp filter");
    return {};
  }
  long listener =
      install(SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
  if (listener == -1 && errno == EINVAL) listener = install(SECCOMP_FILTER_FLAG_NEW_LISTENER);
  if (listener == -1 && errno == EBUSY) {
    throw UserError("another seccomp supervisor watches this process; set network.publish to []");
  }
  return UniqueFd(static_cast<int>(Check(listener, "install the seccomp filter")));
}

}  // namespace agentjail
