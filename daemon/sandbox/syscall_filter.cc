#include "daemon/sandbox/syscall_filter.h"

#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "daemon/host/processes.h"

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

std::string CompileFilter(bool report_listen) {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  if (!filter) throw std::bad_alloc();
  const auto answer = [&](uint32_t action, int call,
                          std::initializer_list<scmp_arg_cmp> when = {}) {
    CheckSeccomp(seccomp_rule_add_array(filter.get(), action, call, when.size(), when.begin()));
  };
  const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
  // Another architecture's call numbers would miss every rule.
  CheckSeccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  for (const int call : kRefusedCalls) answer(refuse, call);
  for (const int call : kAbsentCalls) answer(SCMP_ACT_ERRNO(ENOSYS), call);
  // These type into the user's shell.
  for (const uint64_t request : {TIOCSTI, TIOCLINUX})
    answer(refuse, SCMP_SYS(ioctl), {IntArgumentIs(1, request)});
  // vsock reaches the hypervisor past the network namespace.
  for (const uint64_t family : {AF_VSOCK, AF_ALG})
    answer(refuse, SCMP_SYS(socket), {IntArgumentIs(0, family)});
  if (report_listen) answer(SCMP_ACT_NOTIFY, SCMP_SYS(listen));

  const UniqueFd program = MemoryFile("");
  CheckSeccomp(seccomp_export_bpf(filter.get(), program.get()));
  Check(lseek(program.get(), 0, SEEK_SET), "rewind the seccomp filter");
  return ReadAll(program.get(), 1 << 16, "the seccomp filter");
}

}  // namespace

const std::string& SyscallFilter(bool report_listen) {
  static const std::string kFilters[] = {CompileFilter(false), CompileFilter(true)};
  return kFilters[report_listen ? 1 : 0];
}

}  // namespace agentjail
