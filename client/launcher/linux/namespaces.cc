#include "client/launcher/linux/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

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

std::string ExplainRefusal(int error) {
  if (NamespacesNeedProbe()) {
    return "AppArmor restricts user namespaces; install agentjail under /usr/local and load its "
           "profile, as docs/sandbox.md shows";
  }
  if (SysctlIs("/proc/sys/user/max_user_namespaces", '0')) {
    return "user namespaces are turned off; raise the sysctl user.max_user_namespaces";
  }
  if (SysctlIs("/proc/sys/kernel/unprivileged_userns_clone", '0')) {
    return "user namespaces are turned off; set the sysctl kernel.unprivileged_userns_clone to 1";
  }
  return std::string("the kernel refuses a new user namespace (") + std::strerror(error) +
         "); in a container or a chroot, allow user namespaces or run on the host";
}

void WriteProcFile(const std::string& path, const std::string& text) {
  WriteAll(Open(path, O_WRONLY).get(), text, path);
}

}  // namespace

std::string Unshare(Namespaces wanted) {
  const int flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC |
                    (wanted.network ? CLONE_NEWNET : 0) | (wanted.processes ? CLONE_NEWPID : 0);
  return unshare(flags) == 0 ? "" : ExplainRefusal(errno);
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
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    const uid_t uid = geteuid();
    const gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == -1) _exit(errno);
    try {
      MapIds("/proc/self", uid, gid);
    } catch (const std::system_error& error) {
      _exit(error.code().value());
    }
    _exit(mount("none", "/dev", "tmpfs", 0, nullptr) == 0 ? 0 : errno);
  }
  int status = 0;
  Check(waitpid(child, &status, 0), "wait for the probe");
  return status == 0 ? "" : ExplainRefusal(WIFEXITED(status) ? WEXITSTATUS(status) : EPERM);
}

bool NamespacesNeedProbe() {
  return SysctlIs("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", '1');
}

}  // namespace agentjail
