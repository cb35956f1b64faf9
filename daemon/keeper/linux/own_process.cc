#include "daemon/keeper/own_process.h"

#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <span>

namespace agentjail {
namespace {

// A segment that was never writable still equals its file, from which it returns when it is used.
int ForgetCleanPages(dl_phdr_info* library, size_t, void*) {
  if (library->dlpi_name[0] != '/') return 0;
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const uintptr_t address = library->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = (address + page - 1) / page * page;
    const uintptr_t last = (address + segment.p_memsz) / page * page;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
  }
  return 0;
}

}  // namespace

void StartSmall() {
  prctl(PR_SET_NAME, "agentjail-daemon");  // Run by PathToRun, it would be named by a number.
#ifdef __GLIBC__
  // Left alone, one large request raises both thresholds for good, and each arena keeps that much.
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
  dl_iterate_phdr(ForgetCleanPages, nullptr);
}

void ReturnFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  dl_iterate_phdr(ForgetCleanPages, nullptr);
}

UniqueFd OpenOwnProgram() { return UniqueFd(open("/proc/self/exe", O_PATH | O_CLOEXEC)); }

std::string PathToRun(int program) {
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(program);
}

}  // namespace agentjail
