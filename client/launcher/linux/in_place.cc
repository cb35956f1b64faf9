#include "client/launcher/linux/in_place.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <memory>

#include "base/error.h"
#include "base/path.h"
#include "base/supervision.h"
#include "client/launcher/linux/restrict.h"
#include "client/launcher/linux/ruleset.h"
#include "client/launcher/linux/supervisor/listeners.h"
#include "client/launcher/linux/supervisor/locate.h"
#include "client/launcher/linux/supervisor/supervisor.h"

namespace agentjail {
namespace {

using landlock::Ruleset;
using supervisor::PathTable;

void AllowPath(Ruleset& ruleset, const std::string& path, uint64_t rights) {
  // A missing grant only narrows.
  if (const UniqueFd file = supervisor::OpenExactly(AT_FDCWD, path, O_PATH)) {
    ruleset.Allow(file.get(), rights, path);
  }
}

// Grants one by one the entries that hold nothing hidden. What comes later gets no rule.
void AllowAroundSecrets(Ruleset& ruleset, const PathTable& table, const std::string& path,
                        uint64_t rights) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(
      fdopendir(supervisor::OpenExactly(AT_FDCWD, path, O_RDONLY | O_DIRECTORY).release()),
      closedir);
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    const std::string child = JoinPath(path, name);
    if (name == "." || name == ".." || entry->d_type == DT_LNK || table.all().contains(child)) {
      continue;
    }
    if (entry->d_type != DT_REG && table.HidesBeneath(child)) {
      AllowAroundSecrets(ruleset, table, child, rights);
    } else if (const UniqueFd file =
                   supervisor::OpenExactly(dirfd(directory.get()), entry->d_name, O_PATH)) {
      ruleset.Allow(file.get(), rights, child);
    }
  }
}

void RestrictCommand(const v1::Confinement& confinement) {
  Ruleset ruleset({landlock::kAllRights,
                   confinement.supervision().host_network() ? 0 : landlock::kConnectTcp,
                   landlock::kScopeSignals |
                       (confinement.any_abstract_socket() ? 0 : landlock::kScopeAbstractSockets)});
  const PathTable table(confinement);
  for (const auto& [path, rule] : table.all()) {
    const uint64_t reading =
        (rule.read ? landlock::kReadRights : 0) | (rule.connect ? landlock::kResolveUnix : 0);
    if (rule.read && rule.hides_beneath) AllowAroundSecrets(ruleset, table, path, reading);
    // A socket under a protected name runs nothing, so bind(2) needs no supervisor.
    const uint64_t writing = rule.LandlockWrites() ? landlock::kWriteRights & ~landlock::kReadRights
                             : rule.write          ? landlock::kMakeSocket
                                                   : 0;
    const uint64_t rights = (rule.hides_beneath ? 0 : reading) | writing;
    if (rights != 0) AllowPath(ruleset, path, rights);
  }
  ruleset.AllowStandardStreams();
  ruleset.Enforce();
}

// Whatever it is tricked into, the supervisor cannot write outside the writable roots.
void RestrictSupervisor(const v1::Confinement& confinement) {
  if (LandlockAbi() < kLandlockRenameAbi) return;  // Then it could rename nothing either.
  Ruleset ruleset(
      {.files = (landlock::kWriteRights | landlock::kMakeDevices) & ~landlock::kReadRights});
  for (const v1::LandlockGrant& grant : confinement.grants()) {
    if (grant.write()) AllowPath(ruleset, grant.path(), landlock::kWriteRights);
  }
  for (const char* path : {"/dev/pts", "/proc"})
    AllowPath(ruleset, path, landlock::kWriteFile | landlock::kTruncate);
  ruleset.AllowStandardStreams();
  ruleset.Enforce();
}

// Splitting /etc would cost its files that are replaced later, as /etc/resolv.conf is.
v1::Confinement LessNeedlessSecrets(v1::Confinement confinement) {
  auto& grants = *confinement.mutable_grants();
  const auto needless = [](const v1::LandlockGrant& grant) {
    const char* path = grant.path().c_str();
    struct stat status {};
    return !grant.read() && !grant.write() && Contains("/etc", path) && stat(path, &status) == 0 &&
           status.st_uid != geteuid() && access(path, R_OK) == -1 && access(path, X_OK) == -1;
  };
  grants.erase(std::remove_if(grants.begin(), grants.end(), needless), grants.end());
  return confinement;
}

supervisor::RelayPort DescribeRelayPort(int listener) {
  if (listener == -1) return {};
  sockaddr_in address{};
  socklen_t size = sizeof address;
  struct stat status {};
  Check(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size), "examine a listener");
  Check(fstat(listener, &status), "examine a listener");
  const supervisor::RelayPort relay{ntohs(address.sin_port), static_cast<uint32_t>(status.st_ino)};
  if (!supervisor::IsListening(relay)) {
    throw UserError(
        "the kernel does not list its sockets; load the modules tcp_diag and unix_diag");
  }
  return relay;
}

void EnterDirectory(const v1::SandboxSpec& spec) {
  Check(chdir(spec.directory().c_str()), "enter", spec.directory());
  CloseInheritedDescriptors();
}

}  // namespace

void ConfineInPlace(const v1::SandboxSpec& spec, Handover& handover) {
  const v1::Confinement confinement = LessNeedlessSecrets(spec.confinement());
  handover.OpenListeners();
  const supervisor::RelayPort relay = DescribeRelayPort(handover.Find(kSupervisorListener));
  DropCapabilities();  // Before the forks: the supervisor acts with the command's own rights.
  EnterDirectory(spec);
  supervisor::ContinueSupervised(
      confinement, relay, [&] { RestrictSupervisor(confinement); },
      [&] {
        RestrictCommand(confinement);
        return InstallSyscallFilter(confinement);
      });
}

void NarrowInPlace(const v1::SandboxSpec& spec) {
  const v1::Confinement confinement = LessNeedlessSecrets(spec.confinement());
  EnterDirectory(spec);
  supervisor::ContinueNarrowed(confinement, [&] { RestrictCommand(confinement); });
}

}  // namespace agentjail
