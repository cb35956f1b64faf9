#include "client/launcher/linux/supervisor/tracer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

namespace agentjail::supervisor {
namespace {

constexpr long kTraceOptions = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                               PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
constexpr int kStopAtCall = SIGTRAP | 0x80;
constexpr size_t kMaxCrashReporters = 1024;

// A thread raises these itself, and so never while it waits in a call.
constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};

long TracerOf(pid_t thread) {
  return ProcField("/proc/" + std::to_string(thread) + "/status", "TracerPid");
}

bool AsksToEnd(int number) { return number == SIGINT || number == SIGTERM; }

bool IsAlive(pid_t thread) { return kill(thread, 0) == 0; }

// 0 if the call installs none, or one with SA_RESTART.
uint64_t InterruptingHandler(const Call& call) try {
  struct {
    uint64_t handler;
    unsigned long flags;
  } action{};  // How the kernel's sigaction begins.
  std::memcpy(&action, call.Read(call.Word(1), sizeof action).data(), sizeof action);
  const bool is_function = action.handler > reinterpret_cast<uint64_t>(SIG_IGN);
  return is_function && (action.flags & SA_RESTART) == 0 ? action.handler : 0;
} catch (const std::system_error&) {
  return 0;  // The kernel says what is wrong.
}

}  // namespace

bool Tracer::Serve(const Call& call) {
  switch (call.number()) {
    // clang-format off
    case SYS_rt_sigaction: NoteHandler(call); break;
    case SYS_ptrace: HandOver(call); break;
    default: return false;
      // clang-format on
  }
  return true;
}

void Tracer::NoteHandler(const Call& call) {
  const pid_t thread = call.thread();
  if (traced_.contains(thread) && !sole_handlers_.contains(thread)) return call.LeaveToKernel();
  const uint64_t handler = InterruptingHandler(call);
  if (handler == 0 || IsCrashReporter(call, handler) ||
      std::ranges::count(kFaultSignals, call.Int(0)) > 0) {
    return call.LeaveToKernel();
  }
  bool seized = Seize(thread);
  if (seized) sole_handlers_[thread] = handler;
  const auto sole = sole_handlers_.find(thread);
  if (sole != sole_handlers_.end() && (sole->second != handler || !AsksToEnd(call.Int(0)))) {
    sole_handlers_.erase(sole);
  }
  while (std::exchange(seized, false)) {  // A thread that was not yet traced may have started one.
    std::error_code ignored;
    for (std::filesystem::directory_iterator task(call.Proc("task"), ignored), end; task != end;
         task.increment(ignored)) {
      seized |= Seize(std::stoi(task->path().filename()));
    }
  }
  call.LeaveToKernel();
}

// Test frameworks give SIGINT, SIGTERM and SIGSEGV one handler, which reports and ends the program,
// so no call sees EINTR. doctest would take the tracer for a debugger, and trap at a failed check.
bool Tracer::IsCrashReporter(const Call& call, uint64_t handler) {
  const pid_t thread = call.thread();
  const auto is = [&](const auto& handlers) {
    return handlers.contains(thread) && handlers.at(thread) == handler;
  };
  if (call.Int(0) == SIGSEGV && is(sole_handlers_) &&
      ProcField(call.Proc("status"), "Threads") == 1) {
    if (crash_reporters_.size() >= kMaxCrashReporters) crash_reporters_.clear();
    crash_reporters_[thread] = handler;
    if (ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0) leaving_.insert(thread);
  }
  return AsksToEnd(call.Int(0)) && is(crash_reporters_);
}

bool Tracer::Seize(pid_t thread) {
  const auto debugger = debuggers_.find(thread);
  if (debugger != debuggers_.end() && IsAlive(debugger->second)) return false;
  // Seizing a traced thread fails too, but first waits for any exec, which waits for this process.
  if (TracerOf(thread) != 0 || ptrace(PTRACE_SEIZE, thread, nullptr, kTraceOptions) == -1) {
    return false;
  }
  traced_.insert(thread);
  return true;
}

// A thread has only one tracer. The kernel judges the debugger's call, as it would have anyway.
void Tracer::HandOver(const Call& call) {
  const bool offers_itself = call.Int(0) == PTRACE_TRACEME;
  const pid_t thread = offers_itself ? call.thread() : call.Int(1);
  if (!offers_itself && TracerOf(thread) != -1) {
    std::erase_if(debuggers_,
                  [](const auto& pair) { return !IsAlive(pair.first) || !IsAlive(pair.second); });
    debuggers_[thread] = call.thread();
  }
  // This succeeds only for a thread that this process traces.
  if (ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == -1) return call.LeaveToKernel();
  leaving_.insert(thread);
  if (offers_itself || thread == call.thread()) return call.Fail(kRestartAlways);
  awaited_.emplace(thread, call);
}

int Tracer::Resume(pid_t thread, int code) {
  traced_.insert(thread);
  const int event = code >> 8;
  const int number = code & 0xff;
  const int delivered = event == 0 && number != kStopAtCall ? number : 0;
  const bool leaves = event == PTRACE_EVENT_EXEC || leaving_.contains(thread);

  const bool follows_call = number == kStopAtCall && !leaves ? restarts_.AtCall(thread)
                                                             : restarts_.AtStop(thread, delivered,
                                                                                /*stays=*/!leaves);
  if (leaves) {
    unsigned long former = thread;  // A thread that execs takes over the ID of its process.
    if (event == PTRACE_EVENT_EXEC) ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &former);
    ptrace(PTRACE_DETACH, thread, nullptr, long{delivered});
    Forget(thread);
    Forget(static_cast<pid_t>(former));
    return 0;
  }
  if (event == PTRACE_EVENT_STOP && number != SIGTRAP) {
    ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);
    return number;
  }
  ptrace(follows_call ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, long{delivered});
  return 0;
}

void Tracer::Forget(pid_t thread) {
  restarts_.Forget(thread);
  traced_.erase(thread);
  sole_handlers_.erase(thread);
  leaving_.erase(thread);
  while (const auto waiting = awaited_.extract(thread)) waiting.mapped().LeaveToKernel();
}

}  // namespace agentjail::supervisor
