#include "client/launcher/linux/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "base/error.h"
#include "base/files.h"
#include "base/handover_names.h"
#include "client/launcher/linux/mount_tree.h"
#include "client/launcher/linux/private_network.h"
#include "client/launcher/linux/restrict.h"
#include "client/launcher/linux/thin_parent.h"

namespace agentjail {
namespace {

void SetPropagation(unsigned long kind) {
  Check(mount(nullptr, "/", nullptr, MS_REC | kind, nullptr), "set mount propagation");
}

void AddNamespaces(const v1::Confinement& confinement, Handover& handover) {
  handover.Add(kUserNamespace, Open("/proc/self/ns/user", O_RDONLY));
  handover.Add(kMountNamespace, Open("/proc/self/ns/mnt", O_RDONLY));
  if (confinement.private_network()) {
    handover.Add(kNetworkNamespace, Open("/proc/self/ns/net", O_RDONLY));
  }
}

// In the host's tree, from which the mounts and their repairs are taken.
void CoverProjectWithCopy(const v1::Confinement& confinement) {
  if (confinement.session_copy().empty()) return;
  Check(mount(confinement.session_copy().c_str(), confinement.session_place().c_str(), nullptr,
              MS_BIND | MS_REC, nullptr),
        "mount the session's copy on", confinement.session_place());
}

void BuildTree(const v1::SandboxSpec& spec, Handover& handover) {
  CoverProjectWithCopy(spec.confinement());
  MountTree tree(spec.confinement().mounts());
  handover.OpenListeners();  // Before sealing: the agent socket lies in a tmpfs.
  tree.Seal();
  SetPropagation(MS_SHARED);  // The daemon's repairs then reach namespaces made inside.
  handover.Add(kHostRoot, UniqueFd(Check(fcntl(tree.host_root(), F_DUPFD_CLOEXEC, 0), "dup")));
  handover.Add(kSandboxRoot, UniqueFd(Check(fcntl(tree.root(), F_DUPFD_CLOEXEC, 0), "dup")));
}

// Returns the seccomp notification descriptor, if there is one.
UniqueFd Restrict(const v1::SandboxSpec& spec) {
  const v1::Confinement& confinement = spec.confinement();
  DropCapabilities();                           // After the mounts, so that they cannot be undone.
  if (chdir(spec.directory().c_str()) == -1) {  // After that, so that no mask is entered.
    throw UserError("cannot enter " + spec.directory() + " inside the sandbox; start in a project");
  }
  CloseInheritedDescriptors();
  if (confinement.landlock()) RestrictPaths(confinement);  // After the mounts, which it forbids.
  return InstallSyscallFilter(confinement);  // Last: it refuses calls that the steps above make.
}

}  // namespace

std::string EnterNamespaces(Namespaces wanted) {
  const uid_t uid = geteuid();
  const gid_t gid = getegid();
  if (std::string refusal = Unshare(wanted); !refusal.empty()) return refusal;
  MapIds("/proc/self", uid, gid);
  SetPropagation(MS_PRIVATE);  // What the host mounts later would arrive writable.
  if (wanted.network) BringUpLoopback();
  if (wanted.processes) ContinueInPidNamespace();  // Only a member can mount its /proc.
  return "";
}

void Confine(const v1::SandboxSpec& spec, Handover& handover) {
  AddNamespaces(spec.confinement(), handover);
  for (const v1::NetlinkBatch& batch : spec.confinement().netlink()) SendNetlinkBatch(batch);
  BuildTree(spec, handover);
  // With nothing more to hand over, the daemon starts the guards during the last steps.
  if (!spec.confinement().seccomp_notifies()) handover.Send();
  if (UniqueFd notifications = Restrict(spec)) {
    handover.Add(kSeccompNotifications, std::move(notifications));
  }
}

void ConfineNested(const v1::SandboxSpec& spec) {
  // Entering one's own namespace again moves the root to the tree that is now on top.
  Check(setns(Open("/proc/self/ns/mnt", O_RDONLY).get(), CLONE_NEWNS), "enter the new root");
  if (spec.confinement().private_network()) BringUpLoopback();
  Restrict(spec);
}

}  // namespace agentjail
