#include "client/launcher/linux/ruleset.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/supervision.h"

namespace agentjail {

int LandlockAbi() {
  static const int abi = [] {
    const long found = std::max(0L, syscall(SYS_landlock_create_ruleset, nullptr, 0, 1));
    const char* text = std::getenv("AGENTJAIL_MAX_LANDLOCK_ABI");
    const long most = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    return static_cast<int>(most > 0 ? std::min(found, most) : found);
  }();
  return abi;
}

namespace landlock {
namespace {

constexpr uint64_t kFileRights = kExecute | kWriteFile | kReadFile | kTruncate | kResolveUnix;

struct [[gnu::packed]] PathBeneath {
  uint64_t rights;
  int32_t fd;
};

}  // namespace

Ruleset::Ruleset(Handled handled) {
  const int abi = LandlockAbi();
  if (abi < kLandlockRenameAbi) handled.files &= ~kRefer;
  if (abi < kLandlockTruncateAbi) handled.files &= ~kTruncate;
  if (abi < kLandlockTcpAbi) handled.network = 0;
  if (abi < kLandlockScopeAbi) handled.scopes = 0;
  if (abi < kLandlockSocketAbi) handled.files &= ~kResolveUnix;
  files_ = handled.files;
  fd_.reset(
      static_cast<int>(Check(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0),
                             "create a Landlock ruleset")));
}

void Ruleset::Allow(int fd, uint64_t rights, std::string_view name) {
  struct stat status {};
  Check(fstat(fd, &status), "examine", name);
  const PathBeneath rule{rights & files_ & (S_ISDIR(status.st_mode) ? ~0ULL : kFileRights), fd};
  if (rule.rights == 0) return;
  // A pipe, a socket or a memfd takes no rule, and needs none.
  if (syscall(SYS_landlock_add_rule, fd_.get(), 1, &rule, 0) == -1 && errno != EBADFD) {
    ThrowErrno("grant", name);
  }
}

void Ruleset::AllowStandardStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    struct stat status {};
    const int flags = fcntl(fd, F_GETFL);
    if (flags == -1 || fstat(fd, &status) == -1 || S_ISDIR(status.st_mode)) continue;
    const int mode = flags & O_ACCMODE;
    Allow(fd, (mode != O_WRONLY ? kReadFile : 0) | (mode != O_RDONLY ? kWriteFile | kTruncate : 0),
          "a standard stream");
  }
}

void Ruleset::Enforce() {
  Check(syscall(SYS_landlock_restrict_self, fd_.get(), 0), "enforce Landlock");
}

}  // namespace landlock
}  // namespace agentjail
