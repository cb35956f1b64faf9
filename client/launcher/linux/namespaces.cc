#include "client/launcher/linux/namespaces.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/files.h"

namespace agentjail {
namespace {

bool SysctlIs(const char* path, char digit) {
  const UniqueFd file(open(path, O_RDONLY | O_CLOEXEC));
  char value[2] = {};
  return file && read(file.get(), value, sizeof value) == 2 && value[0] == digit &&
         value[1] == '\n';
}

bool AppArmorRestricts() {
  return SysctlIs("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1');
}

bool IsFiltered() { return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER; }

// Container runtimes cover parts of /proc, and the kernel then mounts no other.
bool ProcIsMasked() {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"/proc/sys", "/proc/kcore", "/proc/keys"}, [](auto path) {
        struct statx status {};
        return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
               (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
      });
}

std::string ExplainRefusal(int error, bool unshared) {
  if (AppArmorRestricts() && (unshared || !IsFiltered())) {
    return "AppArmor restricts user namespaces; run scripts/quickstart --apparmor, or install the "
           ".deb (docs/install.md)";
  }
  if (SysctlIs("/proc/sys/user/max_user_namespaces", '0')) {
    return "user namespaces are turned off; raise the sysctl user.max_user_namespaces";
  }
  if (SysctlIs("/proc/sys/kernel/unprivileged_userns_clone", '0')) {
    return "user namespaces are turned off; set the sysctl kernel.unprivileged_userns_clone to 1";
  }
  if (IsFiltered() && !unshared) {
    return "a container's seccomp filter refuses user namespaces; give the container a profile "
           "that allows them (docs/hosts.md)";
  }
  if (ProcIsMasked() && unshared) {
    return "this container masks /proc, or refuses mounts; unmask it and allow them "
           "(docs/hosts.md)";
  }
  return std::string("the kernel refuses ") + (unshared ? "to set up " : "") +
         "a user namespace (" + std::strerror(error) +
         "); in a container or a chroot, allow user namespaces or run on the host";
}

void WriteProcFile(const std::string& path, const std::string& text) {
  WriteAll(Open(path, O_WRONLY).get(), text, path);
}

}  // namespace

std::string Unshare(Namespaces wanted) {
  const int flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC |
                    (wanted.network ? CLONE_NEWNET : 0) | (wanted.processes ? CLONE_NEWPID : 0);
  return unshare(flags) == 0 ? "" : ExplainRefusal(errno, /*unshared=*/false);
}

void MapIds(const std::string& process, unsigned uid, unsigned gid) {
  const auto identity = [](unsigned id) {
    return std::to_string(id) + " " + std::to_string(id) + " 1";
  };
  WriteProcFile(process + "/setgroups", "deny");
  WriteProcFile(process + "/uid_map", identity(uid));
  WriteProcFile(process + "/gid_map", identity(gid));
}

std::string ProbeNamespaces() {
  constexpr int kAfterUnshare = 0x80;  // Added to the child's errno.
  const auto child_action = signal(SIGCHLD, SIG_DFL);
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    const uid_t uid = geteuid();
    const gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID) == -1) _exit(errno);
    try {
      MapIds("/proc/self", uid, gid);
      Check(mount("none", "/dev", "tmpfs", 0, nullptr), "mount");
      if (const pid_t member = Check(fork(), "fork"); member != 0) {
        int status = 0;
        waitpid(member, &status, 0);
        _exit(WEXITSTATUS(status));
      }
      Check(mount("none", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount");
    } catch (const std::system_error& error) {
      _exit(kAfterUnshare | error.code().value());
    }
    _exit(0);
  }
  int status = 0;
  Check(waitpid(child, &status, 0), "wait for the probe");
  signal(SIGCHLD, child_action);
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
  return code == 0 ? "" : ExplainRefusal(code & ~kAfterUnshare, code >= kAfterUnshare);
}

bool NamespacesNeedProbe() {
  return IsFiltered() || AppArmorRestricts() || ProcIsMasked() ||
         SysctlIs("/proc/sys/user/max_user_namespaces", '0');
}

}  // namespace agentjail
