#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace agentjail::supervisor {

// The kernel's own errors for an interrupted call, which it turns into a restart or EINTR.
inline constexpr int kRestartIfAsked = 512;      // ERESTARTSYS: the handler's SA_RESTART decides.
inline constexpr int kRestartAlways = 513;       // ERESTARTNOINTR
inline constexpr int kRestartIfUnhandled = 514;  // ERESTARTNOHAND

bool KernelIsBefore(int major, int minor);

// Fails the call that is being served with `error`.
[[noreturn]] void Refuse(int error);

// Returns `result`, or fails the call as that system call of the supervisor's own did.
long Require(long result);

// The name by which this process can open one of its descriptors again.
std::string OwnLink(int fd);

// A system call that waits for its answer. Its memory and descriptors can change meanwhile, so
// read each once, and act on the copy.
class Call {
 public:
  Call(int listener, const seccomp_notif& notice) : listener_(listener), notice_(notice) {}

  // One that can be read, but not answered.
  static Call OfStoppedThread(pid_t thread, const seccomp_data& data) {
    return {-1, {.pid = static_cast<uint32_t>(thread), .data = data}};
  }

  int number() const { return notice_.data.nr; }
  pid_t thread() const { return static_cast<pid_t>(notice_.pid); }
  uint64_t Word(int index) const { return notice_.data.args[index]; }
  int Int(int index) const { return static_cast<int>(Word(index)); }

  // `name` in the caller's directory in /proc.
  std::string Proc(std::string_view name) const;
  std::string DescriptorLink(int fd) const { return Proc("fd/" + std::to_string(fd)); }
  pid_t Process() const;
  mode_t Umask() const;

  std::string Read(uint64_t address, size_t size) const;
  std::string ReadText(int index) const;
  void Write(uint64_t address, const void* bytes, size_t size) const;

  // Gives the caller a descriptor, in the place of its `replaced` if that is not -1.
  int Install(int fd, bool close_on_exec, int replaced = -1) const;

  // For a call that had an effect, and so must not be carried out again.
  void Return(long value, int error = 0) const;
  void Fail(int error) const { Answer(0, error, 0); }
  int ReturnDescriptor(int fd, bool close_on_exec) const;

  // The kernel reads the arguments again, so this is safe only where Landlock judges them, or
  // where they are all plain numbers.
  void LeaveToKernel() const { Answer(0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE); }

  // Runs `wait`, a system call that may block, in a process of its own, and passes its result to
  // `answer`. If `interruptible`, a signal for the caller ends the wait as it would the kernel's.
  // Of the supervisor's descriptors, they can use only those in `kept`.
  void AnswerLater(std::vector<int> kept, const std::function<int()>& wait,
                   const std::function<void(int)>& answer, bool interruptible = true) const;

  bool IsWaiting() const;

  // Before Linux 5.19 a signal takes the caller away even while its call is carried out. It then
  // calls again, and must get the first result.
  bool MissedItsResult() const { return missed_.has_value(); }
  bool AnswerIfRestartOf(const Call& earlier) const;

 private:
  bool Answer(long value, int error, unsigned flags) const;
  size_t ReadSome(uint64_t address, char* bytes, size_t size) const;
  void MakeWaitKillable() const;
  bool IsSignalled() const;
  bool IsTracedBy(pid_t tracer) const;

  int listener_;
  seccomp_notif notice_;
  mutable std::vector<std::pair<uint64_t, std::string>> memory_read_;  // By address.
  mutable std::optional<std::pair<long, int>> missed_;                 // The value and the error.
};

// The number after "`name`:" in a file such as /proc/PID/status; -1 if there is none.
long ProcField(const std::string& file, std::string_view name, int base = 10);

}  // namespace agentjail::supervisor
