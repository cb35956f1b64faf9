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
#include "client/launcher/linux/ruleset.h"

namespace agentjail {

void DropCapabilities() {
  // The caller may be root, who would otherwise get every capability back from exec. One who may
  // not do this is held to its empty set by no_new_privs.
  if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) == -1 && errno != EPERM) {
    ThrowErrno("set securebits");
  }
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; ++capability) {
  }
  if (errno != EINVAL && errno != EPERM) ThrowErrno("drop the bounding set");
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[2] = {};
  Check(syscall(SYS_capset, &header, none), "drop capabilities");
  Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void RestrictPaths(const v1::Confinement& confinement) {
  Ruleset ruleset(
      {.files = landlock::kAllRights,
       .scopes = landlock::kScopeSignals |
                 (confinement.any_abstract_socket() ? 0 : landlock::kScopeAbstractSockets)});
  for (const v1::LandlockGrant& grant : confinement.grants()) {
    const UniqueFd path(open(grant.path().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!path) continue;  // A missing grant only narrows.
    ruleset.Allow(path.get(),
                  (grant.read() ? landlock::kReadRights : 0) |
                      (grant.write() ? landlock::kWriteRights : 0) |
                      (grant.connect() ? landlock::kResolveUnix : 0),
                  grant.path());
  }
  ruleset.AllowStandardStreams();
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
    throw UserError(std::string("another seccomp supervisor watches this process; ") +
                    (confinement.in_place() ? "allow user namespaces, and " : "") +
                    "set network.publish to []");
  }
  return UniqueFd(static_cast<int>(Check(listener, "install the seccomp filter")));
}

}  // namespace agentjail
