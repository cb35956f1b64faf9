"""lesser_kernel.py FEATURE[,FEATURE] COMMAND...: runs it as if the kernel lacked the features."""

import ctypes
import errno
import os
import signal
import sys

CALLS = {
    "landlock": ("landlock_create_ruleset", errno.ENOSYS),
    "namespaces": ("unshare", errno.EPERM),
    "capabilities": ("mount", errno.EACCES),  # AppArmor lets `unshare` pass, and refuses this.
    "borrowing": ("pidfd_getfd", errno.EPERM),  # As container runtimes do.
    "peeking": ("process_vm_readv", errno.EPERM),
    "mounts": ("move_mount", errno.EPERM),
    "killable": ("seccomp", errno.EINVAL),  # Before Linux 5.19: only with WAIT_KILLABLE_RECV.
}
MASKED_EQUAL, WAIT_KILLABLE_RECV = 7, 1 << 5
CONDITIONS = {"killable": (1 | MASKED_EQUAL << 32, WAIT_KILLABLE_RECV, WAIT_KILLABLE_RECV)}
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for feature in sys.argv[1].split(","):
    name, error = CALLS[feature]
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    when = (ctypes.c_uint64 * 3)(*CONDITIONS.get(feature, ()))
    count = int(feature in CONDITIONS)
    assert seccomp.seccomp_rule_add_array(context, FAIL_WITH | error, number, count, when) == 0
assert seccomp.seccomp_load(context) == 0
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python itself.
    signal.signal(ignored, signal.SIG_DFL)
os.execvp(sys.argv[2], sys.argv[2:])
