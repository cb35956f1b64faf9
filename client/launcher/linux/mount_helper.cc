#include <sched.h>

#include "base/error.h"
#include "base/files.h"
#include "client/launcher/linux/mount_tree.h"
#include "client/launcher/linux/namespaces.h"
#include "client/launcher/platform.h"

namespace agentjail {

int RunMountHelper() {
  v1::MountJob job;
  if (!job.ParseFromString(ReadAll(STDIN_FILENO, 64 << 20, "the mount job"))) {
    throw UserError("the mount job cannot be read; only the daemon runs this command");
  }
  if (!job.tree().empty()) {
    // Only from the parent namespace can root's ID be mapped.
    Check(setns(5, CLONE_NEWUSER), "enter the enclosing user namespace");
    Check(fchdir(6), "find the caller");
    MapIds(".", geteuid(), getegid());
  }
  Check(setns(3, CLONE_NEWUSER), "enter the sandbox's user namespace");
  Check(setns(4, CLONE_NEWNS), "enter the sandbox's mount namespace");
  if (!job.tree().empty()) {
    MountTree(job.tree()).Seal();
    return 0;
  }
  MountTree tree{UniqueFd(5)};
  int status = 0;
  for (const v1::MountJob::Change& change : job.changes()) {
    try {
      tree.Repair(change);
    } catch (const std::system_error& error) {
      PrintDiagnostic("agentjail", error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace agentjail
