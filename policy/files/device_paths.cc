#include "policy/files/device_paths.h"

#include <algorithm>

#include "base/path.h"
#include "base/state.h"

namespace agentjail {

std::optional<Access> BuiltInDeviceAccess(std::string_view path) {
  const auto holds = [&](std::string_view root) { return Contains(root, path); };
  if (path == "/dev" || holds(kInsideDirectory) || std::ranges::any_of(kKernelSettings, holds)) {
    return Access::kRead;
  }
  constexpr std::string_view kWritable[] = {"/dev/shm",    "/dev/pts",    "/dev/ptmx", "/dev/stdin",
                                            "/dev/stdout", "/dev/stderr", "/dev/fd"};
  if (std::ranges::any_of(kHarmlessDevices, holds) || std::ranges::any_of(kWritable, holds)) {
    return Access::kWrite;
  }
  // A process's `root` and `cwd` are links to elsewhere.
  const bool leaves =
      path.find("/root/") != std::string_view::npos || path.find("/cwd/") != std::string_view::npos;
  if (holds("/proc") && !leaves) return Access::kWrite;
  return std::nullopt;
}

}  // namespace agentjail
