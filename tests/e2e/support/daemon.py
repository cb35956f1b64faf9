"""The daemon's two processes, as the kernel shows them."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path

from . import agent_socket
from .box import Box


def serving_pid(box: Box) -> int:
    return int(box.status()["daemon"]["pid"])


def stat_fields(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def parent_of(pid: int) -> int:
    return int(stat_fields(pid)[1])


def children_of(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, from the process's own clock."""
    return time.clock_gettime(~pid << 3 | 2)


def usage(pid: int) -> dict[str, float]:
    status = Path(f"/proc/{pid}/status").read_text()
    return {
        "megabytes": int(status.partition("VmRSS:")[2].split()[0]) / 1024,
        "threads": len(os.listdir(f"/proc/{pid}/task")),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """Waits for its last thread, since its sockets stay open until then."""
    with open(os.pidfd_open(pid), "rb") as process:
        os.kill(pid, number)
        assert select.select([process], [], [], 30)[0], f"process {pid} did not end"


def kill_both(box: Box) -> None:
    """Leaves the box's sandboxes with no daemon."""
    server = serving_pid(box)
    keeper = parent_of(server)
    os.kill(server, signal.SIGSTOP)
    kill(keeper)
    kill(server)


def copy_client(box: Box) -> Path:
    return box.write("agent_socket.py", Path(agent_socket.__file__).read_text())


def start_flood(box: Box, name: str) -> subprocess.Popen[str]:
    """A sandbox that floods its own agent socket until its input is closed."""
    flood = box.spawn(["agentjail-shield", "--", "python3", "-B", copy_client(box), name])
    assert flood.stdout and flood.stdout.readline() == "flooding\n", flood.communicate()
    return flood
