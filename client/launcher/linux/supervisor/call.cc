#include "client/launcher/linux/supervisor/call.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "base/unique_fd.h"
#include "client/launcher/linux/thin_parent.h"

namespace agentjail::supervisor {
namespace {

constexpr std::chrono::milliseconds kCallerCheckInterval(20);

// What follows "`name`:" in a file such as /proc/PID/status; empty if there is no such line.
std::string ProcText(const std::string& file, std::string_view name) {
  const UniqueFd source(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text = "\n";
  const std::string label = "\n" + std::string(name) + ":";
  char piece[2048];
  for (ssize_t size = 0; source && (size = read(source.get(), piece, sizeof piece)) > 0;) {
    text.append(piece, size);
    const size_t start = text.find(label);
    const size_t end = start == text.npos ? start : text.find('\n', start + 1);
    if (end != text.npos) return text.substr(start + label.size(), end - start - label.size());
  }
  return "";
}

}  // namespace

bool KernelIsBefore(int major, int minor) {
  static const std::pair<long, long> running = [] {
    utsname system{};
    uname(&system);
    char* dot = nullptr;
    const long first = std::strtol(system.release, &dot, 10);
    return std::pair{first, std::strtol(dot + 1, nullptr, 10)};
  }();
  return running < std::pair<long, long>{major, minor};
}

void Refuse(int error) { throw std::system_error(error, std::generic_category()); }

long Require(long result) {
  if (result == -1) Refuse(errno);
  return result;
}

std::string OwnLink(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

long ProcField(const std::string& file, std::string_view name, int base) {
  const std::string text = ProcText(file, name);
  return text.empty() ? -1 : static_cast<long>(std::strtoull(text.c_str(), nullptr, base));
}

std::string Call::Proc(std::string_view name) const {
  return ("/proc/" + std::to_string(thread()) + "/").append(name);
}

pid_t Call::Process() const {
  return static_cast<pid_t>(Require(ProcField(Proc("status"), "Tgid")));
}

mode_t Call::Umask() const { return Require(ProcField(Proc("status"), "Umask", 8)); }

bool Call::IsWaiting() const {
  return listener_ == -1 || ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice_.id) == 0;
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
  memory_read_.emplace_back(address, bytes);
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
    if (length < count) {
      memory_read_.emplace_back(Word(index), text + '\0');
      return text;
    }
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

int Call::ReturnDescriptor(int fd, bool close_on_exec) const {
  const seccomp_notif_addfd order{.id = notice_.id,
                                  .flags = SECCOMP_ADDFD_FLAG_SEND,
                                  .srcfd = static_cast<unsigned>(fd),
                                  .newfd_flags = close_on_exec ? unsigned{O_CLOEXEC} : 0U};
  int number = ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &order);
  if (number != -1) return number;
  if (errno != EINVAL) Refuse(errno);
  number = Install(fd, close_on_exec);  // Before Linux 5.14 it takes two steps.
  Return(number);
  return number;
}

bool Call::Answer(long value, int error, unsigned flags) const {
  const seccomp_notif_resp reply{.id = notice_.id, .val = value, .error = -error, .flags = flags};
  return ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0;  // Or the caller is gone.
}

// Older kernels can drop an answer that arrives together with a signal. A caller that was woken
// once waits on in a way that only SIGKILL ends, and a descriptor that it cannot take wakes it.
void Call::MakeWaitKillable() const {
  const UniqueFd spare(eventfd(0, EFD_CLOEXEC));
  const seccomp_notif_addfd order{.id = notice_.id,
                                  .flags = SECCOMP_ADDFD_FLAG_SETFD,
                                  .srcfd = static_cast<unsigned>(spare.get()),
                                  .newfd = INT_MAX};
  ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &order);
}

void Call::Return(long value, int error) const {
  if (KernelIsBefore(6, 18)) MakeWaitKillable();
  if (!Answer(value, error, 0)) missed_ = {value, error};
}

bool Call::AnswerIfRestartOf(const Call& earlier) const {
  const seccomp_data& ours = notice_.data;
  const seccomp_data& theirs = earlier.notice_.data;
  if (!earlier.missed_ || std::memcmp(&ours, &theirs, sizeof ours) != 0) return false;
  try {
    for (const auto& [address, bytes] : earlier.memory_read_) {
      if (Read(address, bytes.size()) != bytes) return false;
    }
  } catch (const std::system_error&) {
    if (IsWaiting()) return false;  // Otherwise it was interrupted again.
    memory_read_ = earlier.memory_read_;
  }
  Return(earlier.missed_->first, earlier.missed_->second);
  return true;
}

bool Call::IsTracedBy(pid_t tracer) const {
  return ProcField(Proc("status"), "TracerPid") == tracer;
}

// The thread that a signal chose has woken, and waits on in the state "D".
bool Call::IsSignalled() const {
  const std::string status = Proc("status");
  if (!ProcText(status, "State").starts_with("\tD")) return false;
  const long pending = ProcField(status, "SigPnd", 16) | ProcField(status, "ShdPnd", 16);
  return (pending & ~ProcField(status, "SigBlk", 16)) != 0 || IsTracedBy(getppid());
}

void Call::AnswerLater(std::vector<int> kept, const std::function<int()>& wait,
                       const std::function<void(int)>& answer, bool interruptible) const {
  if (Require(fork()) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  kept.push_back(listener_);
  CloseAllBut(std::move(kept));  // A copy of a caller's socket would keep it open.
  struct sigaction wake {};
  wake.sa_handler = [](int) {};
  sigaction(SIGALRM, &wake, nullptr);
  sigset_t only_alarm;
  sigemptyset(&only_alarm);
  sigaddset(&only_alarm, SIGALRM);
  std::atomic<bool> abandoned = false;
  try {
    std::thread([&, waiter = pthread_self()] {
      for (;; std::this_thread::sleep_for(kCallerCheckInterval)) {
        if (!IsWaiting() || (interruptible && IsSignalled())) abandoned = true;
        if (abandoned) pthread_kill(waiter, SIGALRM);
      }
    }).detach();
    pthread_sigmask(SIG_UNBLOCK, &only_alarm, nullptr);
    int result = -1;
    do {
      result = wait();
    } while (result == -1 && errno == EINTR && !abandoned);
    const int error = result == -1 ? errno : 0;
    pthread_sigmask(SIG_BLOCK, &only_alarm, nullptr);
    // The tracer takes kRestartIfAsked for a call that was never picked up, so it gets another.
    if (error == EINTR) Refuse(IsTracedBy(getppid()) ? kRestartIfUnhandled : kRestartIfAsked);
    if (error != 0) Refuse(error);
    answer(result);
  } catch (const std::system_error& error) {
    Fail(error.code().value());
  } catch (const std::exception&) {
    Fail(EIO);
  }
  _exit(0);
}

}  // namespace agentjail::supervisor
