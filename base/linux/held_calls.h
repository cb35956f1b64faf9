#pragma once

#include <sys/syscall.h>

// The system calls that the filter of the landlock tier holds for its supervisor, whatever their
// arguments.
namespace agentjail {

inline constexpr int kFchmodat2 = 452;  // Newer than Debian's headers.

inline constexpr int kHeldCalls[] = {
    // clang-format off
    SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_truncate,
    SYS_fchmod, SYS_fchmodat, kFchmodat2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_socket,
    SYS_socketpair, SYS_listen, SYS_connect,
#ifdef SYS_renameat
    SYS_renameat,
#endif
#ifdef SYS_open
    SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_unlink, SYS_rmdir, SYS_rename, SYS_link,
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
    // clang-format on
};

// Where Landlock cannot scope signals.
inline constexpr int kHeldSignalCalls[] = {SYS_kill,
                                           SYS_tkill,
                                           SYS_tgkill,
                                           SYS_rt_sigqueueinfo,
                                           SYS_rt_tgsigqueueinfo,
                                           SYS_pidfd_send_signal};

// Whether the supervisor can start an interrupted call again, for which it traces the caller.
#ifdef __x86_64__
inline constexpr bool kRestartsHeldCalls = true;
#else
inline constexpr bool kRestartsHeldCalls = false;
#endif

}  // namespace agentjail
