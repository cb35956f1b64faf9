#include "daemon/keeper/keeper_link.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <algorithm>
#include <system_error>

#include "base/daemon_identity.h"
#include "base/descriptors.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/unix_socket.h"
#include "daemon/host/processes.h"
#include "daemon/keeper/own_process.h"

namespace agentjail {
namespace {

constexpr int kStopPatienceMilliseconds = 5000;

// What a dead keeper misses, its replacement is sent.
void UnlessKeeperIsGone(const std::function<void()>& send) {
  try {
    send();
  } catch (const std::system_error& error) {
    if (error.code().value() != EPIPE && error.code().value() != ECONNRESET) throw;
  }
}

void Tell(int link, std::string_view packet, const std::vector<int>& descriptors = {}) {
  UnlessKeeperIsGone([&] { SendParcel(link, packet, descriptors); });
}

std::string InstalledDaemon() { return JoinPath(ProgramDirectory(), "agentjail-daemon"); }

void PublishIdentity(const std::string& state_directory, int program) {
  DaemonIdentity identity{std::string(Version()), InstalledDaemon()};
  struct stat status {};
  if (fstat(program, &status) == -1) stat(identity.program.c_str(), &status);
  identity.stamp = DaemonIdentity::StampOf(status);
  const std::string path = JoinPath(state_directory, kRunningDaemonFile);
  try {
    if (ReadFile(path, kMaxDaemonIdentityBytes) == identity.Text()) return;
    WriteFileAtomically(path, identity.Text());
  } catch (const std::exception& error) {
    unlink(path.c_str());
    spdlog::warn("an upgrade will need `agentjailctl daemon restart`: {}", error.what());
  }
}

}  // namespace

KeeperLink::KeeperLink()
    : control_(Inherit(kControlListenerFd)),
      handover_(Inherit(kHandoverSocketFd)),
      lock_(Inherit(kDaemonLockFd)),
      program_(OpenOwnProgram()),
      link_(Inherit(kKeeperLinkFd)) {
  while (std::optional<Parcel> parcel = ReceiveParcel(link_.get())) {
    if (parcel->data == kEndPacket) break;
    kept_[parcel->data.substr(kKeepPacket.size())] = std::move(parcel->descriptors);
  }
}

KeeperLink::~KeeperLink() {
  if (loop_) loop_->Stop();
}

bool KeeperLink::IsOurLock(const std::string& path) const {
  struct stat ours {};
  struct stat there {};
  if (stat(path.c_str(), &there) == -1) return errno != ENOENT && errno != ENOTDIR;
  return fstat(lock_.get(), &ours) == 0 && ours.st_dev == there.st_dev &&
         ours.st_ino == there.st_ino;
}

void KeeperLink::Keep(const std::string& name, const std::vector<int>& descriptors) {
  std::vector<UniqueFd> copies(descriptors.size());
  std::ranges::transform(descriptors, copies.begin(), Duplicate);
  const std::lock_guard lock(mutex_);
  Tell(link_.get(), std::string(kKeepPacket) + name, descriptors);
  kept_[name] = std::move(copies);
}

void KeeperLink::Drop(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (kept_.erase(name) > 0) Tell(link_.get(), std::string(kDropPacket) + name);
}

std::vector<std::string> KeeperLink::NamesStartingWith(std::string_view prefix) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, descriptors] : kept_) {
    if (name.starts_with(prefix)) names.push_back(name);
  }
  return names;
}

std::vector<UniqueFd> KeeperLink::Copy(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  std::vector<UniqueFd> copies;
  if (const auto found = kept_.find(name); found != kept_.end()) {
    for (const UniqueFd& descriptor : found->second) copies.push_back(Duplicate(descriptor.get()));
  }
  return copies;
}

UniqueFd KeeperLink::LastingFile(const std::string& name) {
  if (std::vector<UniqueFd> kept = Copy(name); !kept.empty()) return std::move(kept[0]);
  UniqueFd file = MemoryFile("");
  Keep(name, {file.get()});
  return file;
}

void KeeperLink::ReportReady(const std::string& state_directory, std::function<void()> on_lost) {
  PublishIdentity(state_directory, program_.get());
  const std::lock_guard lock(mutex_);
  on_lost_ = std::move(on_lost);
  loop_.emplace("keeper");
  AnnounceAndWatch();
}

void KeeperLink::AnnounceAndWatch() {
  std::vector<int> descriptors = {STDERR_FILENO};
  if (program_) descriptors.push_back(program_.get());
  Tell(link_.get(), kReadyPacket, descriptors);
  // The keeper says nothing more, so this is its end.
  watch_ = loop_->WhenReadable(Duplicate(link_.get()), [this](int) {
    try {
      const std::lock_guard lock(mutex_);
      watch_.reset();
      if (!stopping_) ReplaceKeeper();
    } catch (const std::exception& error) {
      spdlog::error("the keeper is gone, and cannot be replaced: {}", error.what());
      on_lost_();
    }
  });
}

void KeeperLink::ReplaceKeeper() {
  int status = 0;
  if (replacement_ != 0 && waitpid(replacement_, &status, 0) > 0 && WIFEXITED(status)) {
    throw std::runtime_error("the last one exited");
  }
  auto [ours, theirs] = MakeSocketPair(kPacketSocket);
  replacement_ = Spawn({program_ ? PathToRun(program_.get()) : InstalledDaemon(), kAdoptFlag},
                       {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, control_.get(), handover_.get(),
                        theirs.get(), lock_.get()});
  theirs.reset();
  link_ = std::move(ours);
  UnlessKeeperIsGone([this] { SendKept(link_.get(), kept_); });
  AnnounceAndWatch();
  spdlog::warn("the keeper died; process {} replaces it", replacement_);
}

void KeeperLink::ReportStopping() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  Tell(link_.get(), kStopPacket);
  // Whoever then sees this process end must find nothing listening.
  pollfd hung_up{.fd = link_.get(), .events = POLLIN};
  poll(&hung_up, 1, kStopPatienceMilliseconds);
}

}  // namespace agentjail
