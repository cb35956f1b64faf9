#include "client/launcher/linux/supervisor/call.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/unique_fd.h"

namespace agentjail::supervisor {

void Refuse(int error) { throw std::system_error(error, std::generic_category()); }

long Require(long result) {
  if (result == -1) Refuse(errno);
  return result;
}

std::string OwnLink(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

long ProcField(const std::string& file, std::string_view name, int base) {
  const UniqueFd source(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  char text[512] = "\n";  // The fields that matter come first.
  if (!source || read(source.get(), text + 1, sizeof text - 2) <= 0) return -1;
  const std::string label = "\n" + std::string(name) + ":";
  const char* found = std::strstr(text, label.c_str());
  return found == nullptr ? -1 : std::strtol(found + label.size(), nullptr, base);
}

std::string Call::Proc(std::string_view name) const {
  return ("/proc/" + std::to_string(thread()) + "/").append(name);
}

pid_t Call::Process() const {
  return static_cast<pid_t>(Require(ProcField(Proc("status"), "Tgid")));
}

mode_t Call::Umask() const { return Require(ProcField(Proc("status"), "Umask", 8)); }

bool Call::IsWaiting() const {
  return ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice_.id) == 0;
}

size_t Call::ReadSome(uint64_t address, char* bytes, size_t size) const {
  const iovec ours{bytes, size};
  const iovec theirs{reinterpret_cast<void*>(address), size};
  ssize_t count = process_vm_readv(thread(), &ours, 1, &theirs, 1, 0);
  if (count == -1 && errno != EFAULT) {  // Some containers refuse that call.
    const UniqueFd memory(Require(open(Proc("mem").c_str(), O_RDONLY | O_CLOEXEC)));
    count = pread(memory.get(), bytes, size, static_cast<off_t>(address));
  }
  // While the call waits, its thread's ID cannot have gone to another.
  if (count <= 0 || !IsWaiting()) Refuse(EFAULT);
  return count;
}

std::string Call::Read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  if (size > 0 && ReadSome(address, bytes.data(), size) != size) Refuse(EFAULT);
  return bytes;
}

std::string Call::ReadText(int index) const {
  constexpr size_t kPiece = 256;  // Divides a page, so that no read crosses into one unmapped.
  std::string text;
  for (uint64_t address = Word(index); text.size() < PATH_MAX;) {
    char piece[kPiece];
    const size_t count = ReadSome(address, piece, kPiece - address % kPiece);
    const size_t length = strnlen(piece, count);
    text.append(piece, length);
    if (length < count) return text;
    address += count;
  }
  Refuse(ENAMETOOLONG);
}

void Call::Write(uint64_t address, const void* bytes, size_t size) const {
  const UniqueFd memory(Require(open(Proc("mem").c_str(), O_WRONLY | O_CLOEXEC)));
  if (!IsWaiting() || pwrite(memory.get(), bytes, size, static_cast<off_t>(address)) == -1) {
    Refuse(EFAULT);
  }
}

int Call::Install(int fd, bool close_on_exec, int replaced) const {
  const seccomp_notif_addfd order{
      .id = notice_.id,
      .flags = replaced == -1 ? 0U : static_cast<unsigned>(SECCOMP_ADDFD_FLAG_SETFD),
      .srcfd = static_cast<unsigned>(fd),
      .newfd = static_cast<unsigned>(std::max(replaced, 0)),
      .newfd_flags = close_on_exec ? unsigned{O_CLOEXEC} : 0U};
  return static_cast<int>(Require(ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &order)));
}

void Call::ReturnDescriptor(int fd, bool close_on_exec) const {
  const seccomp_notif_addfd order{.id = notice_.id,
                                  .flags = SECCOMP_ADDFD_FLAG_SEND,
                                  .srcfd = static_cast<unsigned>(fd),
                                  .newfd_flags = close_on_exec ? unsigned{O_CLOEXEC} : 0U};
  if (ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &order) != -1) return;
  if (errno != EINVAL) Refuse(errno);
  Return(Install(fd, close_on_exec));  // Before Linux 5.14 it takes two steps.
}

void Call::Answer(long value, int error, unsigned flags) const {
  const seccomp_notif_resp reply{.id = notice_.id, .val = value, .error = -error, .flags = flags};
  ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &reply);  // It fails only if the caller is gone.
}

void Call::AnswerLater(const std::function<void()>& answer) const {
  if (Require(fork()) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The timer interrupts the wait, to see whether the caller is still there.
  struct sigaction wake {};
  wake.sa_handler = [](int) {};
  sigaction(SIGALRM, &wake, nullptr);
  sigset_t only_alarm;
  sigemptyset(&only_alarm);
  sigaddset(&only_alarm, SIGALRM);
  sigprocmask(SIG_UNBLOCK, &only_alarm, nullptr);
  while (IsWaiting()) {
    alarm(1);
    try {
      answer();
    } catch (const std::system_error& error) {
      if (error.code().value() != EINTR) Fail(error.code().value());
    } catch (const std::exception&) {
      Fail(EIO);
    }
  }
  _exit(0);
}

}  // namespace agentjail::supervisor
