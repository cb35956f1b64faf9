"""Test hosts: a second network namespace, joined to the run's own by a veth pair."""

import contextlib
import http.server
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .machine import CLONE_NEWNET, admin, check, libc

# Documentation ranges stand for the internet. The run itself is .1 and ::1 in each.
PUBLIC = "203.0.113.10"
OTHER_PUBLIC = "203.0.113.11"
LAN = "192.168.77.10"
PUBLIC_V6 = "2001:db8::10"


class Link:
    """The far namespace. There is one for the whole run."""

    def __init__(self) -> None:
        self.near = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        check(libc.unshare(CLONE_NEWNET), "unshare")
        self.far = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        near = f"/proc/{os.getpid()}/fd/{self.near}"
        admin("ip", "link", "add", "far", "type", "veth", "peer", "name", "near", "netns", near)
        self._configure(
            "far", [f"{PUBLIC}/24", f"{OTHER_PUBLIC}/24", f"{LAN}/24", f"{PUBLIC_V6}/64"]
        )
        check(libc.setns(self.near, CLONE_NEWNET), "setns")
        self._configure("near", ["203.0.113.1/24", "192.168.77.1/24", "2001:db8::1/64"])

    @staticmethod
    def _configure(device: str, addresses: Sequence[str]) -> None:
        for address in addresses:
            admin("ip", "address", "add", address, "dev", device, *(["nodad"] * (":" in address)))
        admin("ip", "link", "set", "lo", "up")
        admin("ip", "link", "set", device, "up")

    @contextlib.contextmanager
    def far_side(self) -> Iterator[None]:
        """Sockets that this thread makes, and processes that it starts, are on the test hosts."""
        check(libc.setns(self.far, CLONE_NEWNET), "setns")
        try:
            yield
        finally:
            check(libc.setns(self.near, CLONE_NEWNET), "setns")


class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = f"hello from {self.headers['Host']}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class Hosts:
    """One test's names and servers. All are gone when it ends."""

    def __init__(self, link: Link):
        self.far_side = link.far_side
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(Path("/etc/hosts").write_text, Path("/etc/hosts").read_text())

    def name(self, name: str, address: str = PUBLIC) -> str:
        with open("/etc/hosts", "a") as table:
            table.write(f"{address} {name}\n")
        return name

    def listen(self, port: int, address: str = PUBLIC) -> socket.socket:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with self.far_side():
            return self._cleanup.enter_context(socket.create_server((address, port), family=family))

    def http(self, port: int = 80, address: str = PUBLIC, handler: Any = Hello) -> None:
        server = http.server.ThreadingHTTPServer((address, port), handler, bind_and_activate=False)
        server.socket.close()
        server.socket = self.listen(port, address)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._cleanup.callback(server.shutdown)

    def spawn(self, argv: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
        """Starts a server on the test hosts, with the run's own privileges."""
        with self.far_side():
            process = subprocess.Popen(
                [str(word) for word in argv], start_new_session=True, **options
            )
        self._cleanup.callback(self._end, process)
        return process

    @staticmethod
    def _end(process: subprocess.Popen[Any]) -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    @staticmethod
    def accepts(port: int, address: str = PUBLIC) -> bool:
        with contextlib.suppress(OSError), socket.create_connection((address, port), 1):
            return True
        return False

    def close(self) -> None:
        self._cleanup.close()
