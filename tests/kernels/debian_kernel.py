"""Debian's kernel packages, downloaded and unpacked but never installed."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(os.environ.get("AGENTJAIL_TEST_TOOLS", "/var/tmp/agentjail-test-tools"))
# Of 4,000 modules, those for the root file system, the sandbox's network and the test hosts.
MODULES = (
    "arch/x86/crypto/crc32c* crypto/crc32c* drivers/net/veth* drivers/virtio fs/9p fs/*fscache* "
    "fs/netfs fs/overlayfs lib/libcrc32c* net/9p net/ipv[46]/netfilter/nf_* net/*/*_diag* "
    "net/netfilter/nf* net/mptcp*"
).split()
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]


class Unavailable(Exception):
    """This machine's package sources do not have the kernel."""


def output(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@dataclass(frozen=True)
class Kernel:
    root: Path
    release: str

    @property
    def image(self):
        return self.root / f"boot/vmlinuz-{self.release}"

    @property
    def modules(self):
        return self.root / "lib/modules" / self.release

    def boot_modules(self):
        """In the order in which they load."""
        where = ["-d", self.root, "-S", self.release, "-C", "/dev/null"]
        plan = output("/sbin/modprobe", *where, "--show-depends", "-a", *BOOT_MODULES)
        return list(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE)))


def unpack(package, kernel):
    output("apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", package, cwd=kernel.root)
    (archive,) = kernel.root.glob("*.deb")
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as tar:
        members = ["./boot/vmlinuz-*", "*/modules.builtin*", "*/modules.order"]
        members += [f"*/kernel/{pattern}" for pattern in MODULES]
        # Each kernel lacks some of these, which tar reports; depmod and the boot show what matters.
        extract = ["tar", "-x", "--wildcards", "--no-same-owner", *members]
        subprocess.run(extract, stdin=tar.stdout, stderr=subprocess.DEVNULL, cwd=kernel.root)
    assert tar.returncode == 0 and kernel.image.exists(), f"cannot unpack {archive.name}"
    archive.unlink()
    if (kernel.root / "usr/lib").exists():
        (kernel.root / "usr/lib").rename(kernel.root / "lib")
    if packed := list(kernel.modules.rglob("*.ko.xz")):
        output("xz", "-d", *packed)
    output("/sbin/depmod", "-b", kernel.root, kernel.release)


def fetch(meta_package):
    """The kernel that `meta_package` stands for today."""
    depends = subprocess.run(["apt-cache", "depends", meta_package], capture_output=True, text=True)
    found = re.search(r"Depends: (linux-image-(\S+))", depends.stdout)
    if not found:
        raise Unavailable(f"apt does not know {meta_package}; it is in Debian 12")
    package, release = found.groups()
    kernel = Kernel(TOOLS / "kernels" / release, release)
    if not kernel.root.exists():
        kernel.root.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=kernel.root.parent))
        try:
            unpack(package, Kernel(draft, release))
            draft.chmod(0o755)
            draft.rename(kernel.root)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return kernel
