#include "daemon/sandbox/syscall_filter.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/linux/held_calls.h"
#include "base/supervision.h"
#include "daemon/host/processes.h"
#include "policy/launch/in_place.h"

namespace agentjail {
namespace {

// ptrace and user namespaces stay: debuggers, LeakSanitizer and Chromium need them, and Landlock
// keeps both within the sandbox.
constexpr int kRefusedCalls[] = {
    // A ring's operations never pass this filter.
    SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
    // Keyrings hold credentials, and have no path to deny.
    SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(keyctl),
    // Much kernel surface, and no ordinary use.
    SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(userfaultfd), SCMP_SYS(open_by_handle_at),
    // For the tier that has no Landlock to refuse them.
    SCMP_SYS(mount), SCMP_SYS(umount2), SCMP_SYS(pivot_root)};

// Landlock does not refuse all of these. Callers fall back on mount(2) when they seem to be absent.
constexpr int kOpenTreeAttr = 467;
constexpr int kAbsentCalls[] = {SCMP_SYS(open_tree),     SCMP_SYS(move_mount), SCMP_SYS(fsopen),
                                SCMP_SYS(fsconfig),      SCMP_SYS(fsmount),    SCMP_SYS(fspick),
                                SCMP_SYS(mount_setattr), kOpenTreeAttr};

void CheckSeccomp(int result) {
  if (result < 0)
    throw std::system_error(-result, std::generic_category(), "compile the seccomp filter");
}

// The kernel reads only the low half of an int argument.
scmp_arg_cmp IntArgumentIs(unsigned index, uint64_t value) {
  return {index, SCMP_CMP_MASKED_EQ, 0xffffffff, value};
}

// Newer than Debian's libseccomp, and the same on every processor.
constexpr int kSetxattrat = 463;
constexpr int kRemovexattrat = 466;
constexpr int kFileSetattr = 469;

struct FilterKind {
  bool report_listen = false;
  bool supervised = false;
  bool supervise_signals = false;
  bool supervise_reads = false;

  auto operator<=>(const FilterKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Filter {
 public:
  Filter() : context_(seccomp_init(SCMP_ACT_ALLOW), seccomp_release) {
    if (!context_) throw std::bad_alloc();
    // Another architecture's call numbers would miss every rule.
    CheckSeccomp(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  }

  using Conditions = std::initializer_list<scmp_arg_cmp>;

  void Fail(int error, int call, Conditions when = {}) { Add(SCMP_ACT_ERRNO(error), call, when); }
  void Hold(int call, Conditions when = {}) { Add(SCMP_ACT_NOTIFY, call, when); }

  std::string Program() const {
    const UniqueFd program = MemoryFile("");
    CheckSeccomp(seccomp_export_bpf(context_.get(), program.get()));
    Check(lseek(program.get(), 0, SEEK_SET), "rewind the seccomp filter");
    return ReadAll(program.get(), 1 << 16, "the seccomp filter");
  }

 private:
  void Add(uint32_t action, int call, Conditions when) {
    if (call < 0) return;  // This processor has no such call.
    CheckSeccomp(seccomp_rule_add_array(context_.get(), action, call, when.size(), when.begin()));
  }

  std::unique_ptr<void, void (*)(void*)> context_;
};

scmp_arg_cmp HasBit(unsigned index, uint64_t bit) { return {index, SCMP_CMP_MASKED_EQ, bit, bit}; }

void SuperviseFiles(Filter& filter, bool reads) {
  for (const auto& [call, flags] : {std::pair{SCMP_SYS(open), 1U}, {SCMP_SYS(openat), 2U}}) {
    if (reads) {
      filter.Hold(call);
      continue;
    }
    for (const uint64_t bit : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC, O_DIRECTORY}) {
      filter.Hold(call, {HasBit(flags, bit)});
    }
  }
  // Callers fall back on the older forms. openat2 keeps its flags out of a filter's sight.
  for (const int call : {SCMP_SYS(openat2), kSetxattrat, kRemovexattrat, kFileSetattr}) {
    filter.Fail(ENOSYS, call);
  }
  // These change a file that is open only for reading.
  for (const uint64_t request : {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_SETVERSION,
                                 FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY}) {
    filter.Fail(EOPNOTSUPP, SCMP_SYS(ioctl), {IntArgumentIs(1, request)});
  }
}

void SuperviseSignals(Filter& filter) {
  for (const int call : kHeldSignalCalls) filter.Hold(call);
  filter.Hold(SCMP_SYS(fcntl), {IntArgumentIs(1, F_SETOWN)});
  // These name their target in a way that can change after it was checked.
  filter.Fail(EPERM, SCMP_SYS(fcntl), {IntArgumentIs(1, F_SETOWN_EX)});
  for (const uint64_t request : {FIOSETOWN, SIOCSPGRP}) {
    filter.Fail(EPERM, SCMP_SYS(ioctl), {IntArgumentIs(1, request)});
  }
}

// The supervisor traces a process whose handlers would interrupt held calls, and yields to
// debuggers.
void SuperviseHandlers(Filter& filter) {
  filter.Hold(SCMP_SYS(rt_sigaction), {{1, SCMP_CMP_NE, 0}});
  for (const uint64_t request : {PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE}) {
    filter.Hold(SCMP_SYS(ptrace), {IntArgumentIs(0, request)});
  }
}

void Supervise(Filter& filter, const FilterKind& kind) {
  for (const int call : kHeldCalls) filter.Hold(call);
  if (kRestartsHeldCalls) SuperviseHandlers(filter);
  SuperviseFiles(filter, kind.supervise_reads);
  if (kind.supervise_signals) SuperviseSignals(filter);
  filter.Hold(SCMP_SYS(prlimit64), {{0, SCMP_CMP_NE, 0}, {2, SCMP_CMP_NE, 0}});
  // A send with this flag connects by itself.
  filter.Fail(EOPNOTSUPP, SCMP_SYS(sendto), {HasBit(3, MSG_FASTOPEN)});
  filter.Fail(EOPNOTSUPP, SCMP_SYS(sendmsg), {HasBit(2, MSG_FASTOPEN)});
  filter.Fail(EOPNOTSUPP, SCMP_SYS(sendmmsg), {HasBit(3, MSG_FASTOPEN)});
  filter.Hold(SCMP_SYS(prctl), {IntArgumentIs(0, kAskToNarrow)});
  filter.Fail(0, SCMP_SYS(prctl), {IntArgumentIs(0, kAskIfSupervised)});
  // The supervisor could not read the arguments of a process that did this.
  filter.Fail(0, SCMP_SYS(prctl), {IntArgumentIs(0, PR_SET_DUMPABLE), IntArgumentIs(1, 0)});
}

std::string CompileFilter(const FilterKind& kind) {
  Filter filter;
  for (const int call : kRefusedCalls) filter.Fail(EPERM, call);
  for (const int call : kAbsentCalls) filter.Fail(ENOSYS, call);
  // These type into the user's shell.
  for (const uint64_t request : {TIOCSTI, TIOCLINUX}) {
    filter.Fail(EPERM, SCMP_SYS(ioctl), {IntArgumentIs(1, request)});
  }
  if (kind.supervised) {
    Supervise(filter, kind);
    return filter.Program();
  }
  // vsock reaches the hypervisor past the network namespace.
  for (const uint64_t family : {AF_VSOCK, AF_ALG}) {
    filter.Fail(EPERM, SCMP_SYS(socket), {IntArgumentIs(0, family)});
  }
  if (kind.report_listen) filter.Hold(SCMP_SYS(listen));
  return filter.Program();
}

}  // namespace

std::string SyscallFilter(const Spec& spec) {
  FilterKind kind{.report_listen = spec.report_listen};
  if (spec.tier == Tier::kLandlock) {
    kind = {.supervised = true,
            .supervise_signals = spec.landlock_abi < kLandlockScopeAbi,
            .supervise_reads = SecretAmongWritable(spec.files) != nullptr};
  }
  static std::mutex mutex;
  static std::map<FilterKind, std::string> compiled;
  const std::lock_guard lock(mutex);
  std::string& program = compiled[kind];
  if (program.empty()) program = CompileFilter(kind);
  return program;
}

}  // namespace agentjail
