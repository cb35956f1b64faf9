#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

namespace agentjail::supervisor {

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

  void Return(long value) const { Answer(value, 0, 0); }
  void Fail(int error) const { Answer(0, error, 0); }
  void ReturnDescriptor(int fd, bool close_on_exec) const;

  // The kernel reads the arguments again, so this is safe only where Landlock judges them, or
  // where they are all plain numbers.
  void LeaveToKernel() const { Answer(0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE); }

  // Answers from a process of its own, since `answer` may block. It ends if the caller does.
  void AnswerLater(const std::function<void()>& answer) const;

  bool IsWaiting() const;

 private:
  void Answer(long value, int error, unsigned flags) const;
  size_t ReadSome(uint64_t address, char* bytes, size_t size) const;

  int listener_;
  seccomp_notif notice_;
};

// The number after "`name`:" in a file such as /proc/PID/status; -1 if there is none.
long ProcField(const std::string& file, std::string_view name, int base = 10);

}  // namespace agentjail::supervisor
