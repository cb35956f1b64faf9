#include "daemon/sandbox/nesting.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/files/quarantine.h"
#include "daemon/host/processes.h"

namespace agentjail {
namespace {

// The mount point of the fresh TMPDIR, in the enclosing sandbox's /tmp.
class TemporaryMountPoint : public Companion {
 public:
  TemporaryMountPoint(int root, const std::string& path)
      : parent_(OpenWithoutLinks(root, std::string(ParentOf(path)))), name_(BaseName(path)) {
    Check(mkdirat(parent_.get(), name_.c_str(), 0700), "make", path);
  }

  void Start(const std::shared_ptr<const Spec>&, const Descriptors&) override {}
  void Finish() override { unlinkat(parent_.get(), name_.c_str(), AT_REMOVEDIR); }

 private:
  UniqueFd parent_;
  std::string name_;
};

UniqueFd OpenIn(int process, const char* name, int flags) {
  return UniqueFd(Check(openat(process, name, flags | O_CLOEXEC), "open the caller's", name));
}

}  // namespace

void BuildNestedTree(Sandbox& nested, int enclosing_user_namespace, v1::Confinement& confinement,
                     const MountHelper& helper) {
  const UniqueFd process = Open("/proc/" + std::to_string(nested.pid), O_RDONLY | O_DIRECTORY);
  UniqueFd users = OpenIn(process.get(), "ns/user", O_RDONLY);
  const UniqueFd mounts = OpenIn(process.get(), "ns/mnt", O_RDONLY);
  const UniqueFd parent(ioctl(users.get(), NS_GET_PARENT));
  const UniqueFd owner(ioctl(mounts.get(), NS_GET_USERNS));
  if (!IsWithinUserNamespace(parent.get(), enclosing_user_namespace) ||
      !IsSameFile(owner.get(), users.get())) {
    throw UserError("the caller is not in new namespaces inside its sandbox");
  }

  for (const auto& [path, rule] : nested.spec->files.all()) {
    if (rule.backing != Backing::kEmpty) continue;
    nested.companions.push_back(
        std::make_unique<TemporaryMountPoint>(OpenIn(process.get(), "root", O_PATH).get(), path));
  }
  v1::MountJob job;
  job.mutable_tree()->Swap(confinement.mutable_mounts());
  helper.Run(job, {users.get(), mounts.get(), parent.get(), process.get()});
  nested.descriptors[kUserNamespace] = std::move(users);
}

}  // namespace agentjail
