"""A fresh Debian system in a directory, entered through namespaces of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

TOOLS = Path(os.environ.get("AGENTJAIL_TEST_TOOLS", "/var/tmp/agentjail-test-tools"))
SUITE = "bookworm"
USER = "dev"

# pivot_root, since a process in a chroot may not make a user namespace. All mounts and processes
# end with the command.
ENTER = """
    mount --bind "$0" "$0" && cd "$0"
    mount -t proc none proc
    mount -t sysfs none sys 2>/dev/null || :
    mount -t tmpfs -o mode=755 none dev
    for name in null zero full random urandom tty; do
      touch dev/$name && mount --bind /dev/$name dev/$name
    done
    mkdir dev/pts dev/shm
    mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
    mount -t tmpfs none dev/shm
    ln -s pts/ptmx dev/ptmx && ln -s /proc/self/fd dev/fd
    ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr
    pivot_root . mnt && umount -l /mnt
    "$@" && :
"""


def sources():
    """This machine's own Debian mirrors, as (address, suite)."""
    ask = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian"]
    lines = subprocess.run(ask, check=True, capture_output=True, text=True).stdout.splitlines()
    return sorted({tuple(line.split()) for line in lines})


def base_system():
    """Bootstrapped once, and then copied."""
    base = TOOLS / f"debootstrap-{SUITE}"
    if not base.exists():
        mirror = next((address for address, suite in sources() if suite == SUITE), None)
        if mirror is None:
            raise SystemExit(f"apt has no source for Debian {SUITE}; run this on Debian 12")
        draft = base.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        bootstrap = ["unshare", "-m", "/usr/sbin/debootstrap", "--variant=minbase"]
        subprocess.run([*bootstrap, SUITE, draft, mirror], check=True, stdout=subprocess.DEVNULL)
        lines = [f"deb {address} {suite} main\n" for address, suite in sources()]
        (draft / "etc/apt/sources.list").write_text("".join(lines))
        draft.rename(base)
    return base


class Root:
    def __enter__(self):
        self._scratch = Path(tempfile.mkdtemp(prefix="agentjail-root-", dir="/var/tmp"))
        self.path = self._scratch / "root"
        subprocess.run(["cp", "-a", "--reflink=auto", base_system(), self.path], check=True)
        for name in ("hosts", "resolv.conf"):
            shutil.copy(f"/etc/{name}", self.path / "etc")
        (self.path / "etc/dpkg/dpkg.cfg.d/fast").write_text("force-unsafe-io\n")
        self.run(f"useradd -m {USER}; apt-get update -qq")
        return self

    def __exit__(self, *_):
        shutil.rmtree(self._scratch)

    def run(self, script, user="root", env=None):
        """Runs a script in a login shell, shows its output, and returns it."""
        home = "/root" if user == "root" else f"/home/{user}"
        variables = {"HOME": home, "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
        variables |= {"PATH": "/usr/sbin:/usr/bin", **(env or {})}
        argv = ["unshare", "-mpf", "--kill-child", "sh", "-ec", ENTER, self.path]
        argv += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        argv += ["bash", "-lc", f"set -e; cd\n{script}"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            argv, env=variables, text=True, stderr=subprocess.STDOUT, **streams
        ) as process:
            lines = [print(line, end="", flush=True) or line for line in process.stdout]
        assert process.returncode == 0, f"status {process.returncode} from: {script}"
        return "".join(lines)
