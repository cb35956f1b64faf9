"""A command in the foreground of a pseudo-terminal."""

import fcntl
import os
import select
import struct
import termios
import time
from collections.abc import Sequence

from .box import Box


class Terminal:
    def __init__(self, box: Box, argv: Sequence[object]):
        self._master, slave = os.openpty()
        self.name = os.ttyname(slave)
        os.fchown(slave, box.user.pw_uid, -1)
        self.resize(24, 80)
        modes = termios.tcgetattr(slave)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self.process = box.spawn(
            argv,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._slave = slave  # Held, as a shell would hold it.
        self._unread = ""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._slave)
        os.close(self._master)

    def send(self, text: str) -> None:
        os.write(self._master, text.encode())

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text: str) -> str:
        """Reads up to `text`, and returns what came before it."""
        deadline = time.monotonic() + 30
        while text not in self._unread:
            ready = select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"no {text!r} in {self._unread!r}"
            self._unread += os.read(self._master, 65536).decode(errors="replace")
        before, _, self._unread = self._unread.partition(text)
        return before
