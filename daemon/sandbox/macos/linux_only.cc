#include "base/error.h"
#include "daemon/sandbox/nesting.h"
#include "daemon/sandbox/syscall_filter.h"

namespace agentjail {

std::string SyscallFilter(const Spec&) { throw UserError("a seccomp filter needs Linux"); }

void BuildNestedTree(Sandbox&, int, v1::Confinement&, const MountHelper&) {
  throw UserError("macOS allows no sandbox inside another; run the command without permish");
}

}  // namespace agentjail
