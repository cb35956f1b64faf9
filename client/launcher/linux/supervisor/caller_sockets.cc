#include "client/launcher/linux/supervisor/caller_sockets.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace agentjail::supervisor {
namespace {

constexpr size_t kMaxCopies = 256;
constexpr std::chrono::seconds kMaxCopyAge(60);
constexpr std::chrono::milliseconds kTidyInterval(20);

UniqueFd OpenProcess(pid_t process) {
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
}

UniqueFd Borrow(const UniqueFd& process, int number) {
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), number, 0)));
}

bool MayBorrow() {
  const UniqueFd own = OpenProcess(getpid());
  return static_cast<bool>(Borrow(own, own.get()));
}

bool IsSocket(const std::string& link, uint32_t inode) {
  struct stat status {};
  return stat(link.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
         static_cast<uint32_t>(status.st_ino) == inode;
}

int CallersFlags(const Call& call) {
  const long flags = ProcField(call.Proc("fdinfo/" + std::to_string(call.Int(0))), "flags", 8);
  if (flags == -1) Refuse(EBADF);
  return static_cast<int>(flags);
}

}  // namespace

CallerSockets::CallerSockets() : may_borrow_(MayBorrow()) {}

void CallerSockets::Note(const Call& call, int number, UniqueFd socket) {
  if (may_borrow_) return;
  if (copies_.size() >= kMaxCopies) copies_.erase(copies_.begin());  // Inodes count upwards.
  const uint32_t inode = SocketInode(OwnLink(socket.get()));
  copies_[inode] = {std::move(socket), call.DescriptorLink(number), Clock::now()};
}

UniqueFd CallerSockets::Take(const Call& call, uint32_t inode) {
  if (auto copy = copies_.extract(inode)) return std::move(copy.mapped().socket);
  UniqueFd socket = may_borrow_ ? Borrow(OpenProcess(call.Process()), call.Int(0)) : UniqueFd();
  return IsSocket(OwnLink(socket.get()), inode) ? std::move(socket) : UniqueFd();
}

void CallerSockets::DropClosed() {
  tidied_ = Clock::now();
  std::erase_if(copies_, [&](const auto& entry) {
    return tidied_ - entry.second.made > kMaxCopyAge || !IsSocket(entry.second.link, entry.first);
  });
}

int CallerSockets::Tidy() {
  if (!copies_.empty() && Clock::now() - tidied_ >= kTidyInterval) DropClosed();
  return copies_.empty() ? -1 : static_cast<int>(kTidyInterval.count());
}

uint32_t SocketInode(const std::string& link) {
  struct stat status {};
  if (stat(link.c_str(), &status) == -1) Refuse(errno == ENOENT ? EBADF : errno);
  if (!S_ISSOCK(status.st_mode)) Refuse(ENOTSOCK);
  return static_cast<uint32_t>(status.st_ino);
}

bool IsBlocking(const Call& call) { return (CallersFlags(call) & O_NONBLOCK) == 0; }

void SetBlocking(int socket, bool blocking) {
  const int flags = fcntl(socket, F_GETFL) & ~O_NONBLOCK;
  fcntl(socket, F_SETFL, flags | (blocking ? 0 : O_NONBLOCK));
}

void Replace(const Call& call, int socket) {
  if (SocketInode(OwnLink(socket)) == SocketInode(call.DescriptorLink(call.Int(0)))) return;
  const int flags = CallersFlags(call);
  SetBlocking(socket, (flags & O_NONBLOCK) == 0);
  call.Install(socket, (flags & O_CLOEXEC) != 0, call.Int(0));
}

}  // namespace agentjail::supervisor
