"""OpenSSH's server, which scripts/test unpacks and does not install."""

import shutil
from pathlib import Path

from . import machine


def sshd() -> list[str]:
    """The start of its command line: in the foreground, and with none of the machine's settings."""
    if machine.IS_ROOT:
        # It does part of its work as a user of its own, in an empty directory.
        Path("/run/sshd").mkdir(exist_ok=True)
        passwd = Path("/etc/passwd")  # The run's own copy.
        if "\nsshd:" not in passwd.read_text():
            passwd.write_text(passwd.read_text() + "sshd:x:64999:65534::/run/sshd:/bin/false\n")
    program = shutil.which("sshd")
    assert program, "sshd is missing; scripts/test installs it"
    command = [program, "-Def", "/dev/null"]
    # From version 9.8 it is several programs.
    for name in ("session", "auth"):
        part = Path(program).parents[1] / f"lib/openssh/sshd-{name}"
        if part.exists():
            command.append(f"-oSshd{name.title()}Path={part}")
    return command
