#include "daemon/host/processes.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "base/macos/kqueue.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"

namespace agentjail {

// The event can be taken only once.
std::optional<int> WaitStatusOf(int process, pid_t) {
  struct kevent exit {};
  if (!TakeKqueueEvent(process, exit) || exit.filter != EVFILT_PROC) return std::nullopt;
  if ((exit.fflags & NOTE_EXITSTATUS) == 0) return std::nullopt;
  return static_cast<int>(exit.data & 0xffff);
}

bool IsWithinUserNamespace(int, int) { throw UserError("macOS has no user namespaces"); }
size_t EndProcessesIn(int) { throw UserError("macOS has no user namespaces"); }
bool IsPeerInUserNamespace(int, int) { throw UserError("macOS has no user namespaces"); }

int KernelLandlockAbi() { return 0; }

// A shared memory object cannot be read with read(2). This has its name for a moment only, and in
// the one directory that no sandbox can open.
UniqueFd MemoryFile(std::string_view content) {
  const std::string path =
      JoinPath(StateDirectory(HomeDirectory()), "unnamed-" + ToHex(RandomBytes(8)));
  UniqueFd file = Open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  Check(unlink(path.c_str()), "remove", path);
  WriteAll(file.get(), content, "an unnamed file");
  Check(lseek(file.get(), 0, SEEK_SET), "rewind an unnamed file");
  return file;
}

}  // namespace agentjail
