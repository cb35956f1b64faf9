"""Cuts the test run off from the real machine: its own network, mounts and /etc."""

import ctypes
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
SCRATCH = "/var/tmp"  # Not /tmp, which a sandbox may write.
REPOSITORY = Path(__file__).resolve().parents[3]
TOOLS = Path(os.environ.get("AGENTJAIL_TEST_TOOLS", f"{SCRATCH}/agentjail-test-tools"))
SERVERS = TOOLS / "servers"  # Unpacked Debian packages.
BUILD = Path(os.environ.get("AGENTJAIL_BUILD", REPOSITORY / "build-test"))
OTHER_DAEMON = os.environ.get("AGENTJAIL_TEST_DAEMON")  # One built with sanitizers.
IS_ROOT = os.geteuid() == 0
# Not `nobody`: a user namespace shows every unmapped user as that.
USER = pwd.getpwnam("games") if IS_ROOT else pwd.getpwuid(os.geteuid())

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def admin(*argv: object) -> None:
    """Runs a set-up command with the run's own privileges."""
    subprocess.run([str(word) for word in argv], check=True)


def _pass_capabilities_on() -> None:
    """Lets `ip` and `mount` keep what the new user namespace gave this process."""
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)
    sets = (ctypes.c_uint32 * 6)()
    check(libc.capget(header, sets), "capget")
    sets[2], sets[5] = sets[1], sets[4]
    check(libc.capset(header, sets), "capset")
    for capability in range(64):
        libc.prctl(47, 2, capability, 0, 0)  # PR_CAP_AMBIENT_RAISE


def isolate() -> Path:
    """Moves this process into new namespaces. Returns a directory for the run's files."""
    os.environ["PATH"] += f":{SERVERS}/usr/sbin:/usr/sbin:/sbin"
    os.umask(0o022)
    uid, gid = os.geteuid(), os.getegid()
    check(libc.unshare(CLONE_NEWNS | CLONE_NEWNET | (0 if IS_ROOT else CLONE_NEWUSER)), "unshare")
    if not IS_ROOT:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
        _pass_capabilities_on()
    check(libc.mount(None, b"/", None, 0x4000 | 0x40000, None), "make mounts private")
    admin("ip", "link", "set", "lo", "up")

    run = Path(tempfile.mkdtemp(prefix="agentjail-e2e-", dir=SCRATCH))
    run.chmod(0o755)
    files = {
        "hosts": "127.0.0.1 localhost\n::1 localhost\n",
        "resolv.conf": "nameserver 127.0.0.1\n",
    }
    if IS_ROOT:
        # Tests may then write anything in /etc, such as a managed policy.
        shutil.copytree("/etc", run / "etc", symlinks=True, copy_function=_copy_with_owner)
        bind(run / "etc", "/etc")
    for name, text in files.items():
        (run / name).write_text(text)
        if IS_ROOT:
            Path("/etc", name).unlink(missing_ok=True)
            Path("/etc", name).write_text(text)
        else:
            bind(run / name, f"/etc/{name}")
    return run


def _copy_with_owner(source: str, target: str) -> None:
    shutil.copy2(source, target)
    status = os.stat(source)
    os.chown(target, status.st_uid, status.st_gid)


def bind(source: object, target: object) -> None:
    check(libc.mount(str(source).encode(), str(target).encode(), None, 0x1000, None), "bind")


def install(prefix: Path) -> Path:
    """Puts the built programs where any user can run them. Returns their directory."""
    programs = prefix / "bin"
    programs.mkdir(parents=True)
    for program in ("client/agentjail", "client/ctl/agentjailctl", "daemon/agentjail-daemon"):
        shutil.copy(BUILD / program, programs)
    if OTHER_DAEMON:
        shutil.copy(OTHER_DAEMON, programs)
    for role in ("browser", "hook", "netproxy", "shield"):
        (programs / f"agentjail-{role}").symlink_to("agentjail")
    (programs / "permish").symlink_to("agentjail")
    return programs


def remove_tree(root: Path) -> None:
    subprocess.run(["chmod", "-R", "u+rwX", root], capture_output=True)
    shutil.rmtree(root, ignore_errors=True)
