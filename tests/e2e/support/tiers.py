"""Hosts that offer less than this one, made by taking features away with a seccomp filter."""

from dataclasses import dataclass
from pathlib import Path

from .box import Box

WRAPPER = Path(__file__).with_name("lesser_kernel.py")


@dataclass(frozen=True)
class LesserHost:
    tier: str
    without: str = ""  # Features, as lesser_kernel.py names them.
    abi: int = 0  # The most of Landlock that is used; 0 for all that this kernel has.


HOSTS = {
    "container": LesserHost("landlock", "namespaces,borrowing"),
    "container-abi2": LesserHost("landlock", "namespaces,borrowing,peeking", 2),  # Debian 12.
    "ubuntu-abi4": LesserHost("landlock", "capabilities", 4),
    "sysctl-abi6": LesserHost("landlock", "namespaces", 6),
    "no-landlock": LesserHost("mounts", "landlock"),
    "full-abi2": LesserHost("full", abi=2),
}


def move_to(box: Box, name: str) -> Box:
    """From now on the box's commands, and a daemon that they start, run as on that host."""
    host = HOSTS[name]
    if host.abi:
        box.env["AGENTJAIL_MAX_LANDLOCK_ABI"] = str(host.abi)
    if host.without:
        wrapper = box.write(box.root / WRAPPER.name, WRAPPER.read_text())
        prefix, as_user = ["/usr/bin/python3", "-IS", wrapper, host.without], box.as_user
        box.as_user = lambda argv: as_user([*prefix, *argv])  # type: ignore[method-assign]
    return box
