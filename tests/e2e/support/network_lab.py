"""What the network's tests share: a real nginx, scripted peers, and a sandbox that stays up."""

import contextlib
import json
import resource
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .box import Box, python, wait_until
from .hosts import Hosts

Handler = Callable[[socket.socket], object]

NGINX = """
daemon off; master_process off; pid {root}/nginx.pid; error_log {root}/error.log;
events {{ worker_connections 4096; }}
http {{
  client_body_temp_path {root}/tmp; proxy_temp_path {root}/tmp; fastcgi_temp_path {root}/tmp;
  uwsgi_temp_path {root}/tmp; scgi_temp_path {root}/tmp;
  log_format short '$host $request';
  access_log {root}/access.log short;
  sendfile on;
  server {{
    listen [::]:80 ipv6only=off; listen [::]:8080 ipv6only=off;
    listen [::]:443 ssl ipv6only=off;
    ssl_certificate {certificates}/site.pem; ssl_certificate_key {certificates}/site.key;
    root {root}/www;
    client_max_body_size 0;
    location = / {{ return 200 "hello from $host\\n"; }}
    location /upload/ {{ dav_methods PUT; create_full_put_path on; dav_access all:r; }}
  }}
}}
"""


def make_certificates(directory: Path) -> Path:
    """ca.pem, and site.pem and site.key for *.example.test."""
    directory.mkdir()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=test-ca -keyout ca.key -out ca.pem",
        "-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:*.example.test",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=directory, check=True, capture_output=True)
    return directory


class Site:
    """nginx on every test host, on ports 80, 8080 and 443."""

    def __init__(self, hosts: Hosts, root: Path, certificates: Path):
        self.root = root
        self.www = root / "www"
        self.ca = certificates / "ca.pem"
        self.www.mkdir(parents=True)
        (root / "nginx.conf").write_text(NGINX.format(root=root, certificates=certificates))
        descriptors = f"--nofile={resource.getrlimit(resource.RLIMIT_NOFILE)[1]}"
        hosts.spawn(
            ["prlimit", descriptors, "nginx", "-e", root / "error.log", "-c", root / "nginx.conf"]
        )
        wait_until(lambda: hosts.accepts(443), "nginx")

    def requests(self) -> list[str]:
        return (self.root / "access.log").read_text().splitlines()


def serve(listener: socket.socket, handler: Handler) -> None:
    """Runs `handler` for each connection, on a thread of its own."""

    def attend(peer: socket.socket) -> None:
        with peer, contextlib.suppress(OSError):
            handler(peer)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


@contextlib.contextmanager
def serving(listener: socket.socket, handler: Handler) -> Iterator[int]:
    """As `serve`, and frees the port afterwards, which a close alone does not."""
    serve(listener, handler)
    try:
        yield listener.getsockname()[1]
    finally:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()


def greet(peer: socket.socket) -> None:
    peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello from the host\n")
    peer.shutdown(socket.SHUT_WR)
    read_all(peer)


def echo(peer: socket.socket) -> None:
    while data := peer.recv(65536):
        peer.sendall(data)


def read_all(peer: socket.socket) -> bytes:
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def reset(peer: socket.socket) -> None:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def on_loopback(port: int = 0, address: str = "127.0.0.1") -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family)


def network_policy(box: Box, **settings: object) -> None:
    box.policy(json.dumps({"network": settings}))


def shielded(argv: Sequence[str], *flags: str) -> list[str]:
    return ["agentjail-shield", *flags, "--", *argv]


def wait_for_row(box: Box, **fields: object) -> Any:
    return wait_until(lambda: box.audit(kind="net", **fields), f"an audit row with {fields}")[0]


class Session:
    """A sandbox that stays up, and runs one shell line after another."""

    SERVER = """
        import json, subprocess, sys
        for line in sys.stdin:
            done = subprocess.run(["bash", "-c", line], stdin=subprocess.DEVNULL, text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            print(json.dumps(done.stdout if done.returncode == 0 else None))
    """

    def __init__(self, box: Box):
        self.process = box.spawn(shielded(python(self.SERVER)))
        assert self.run("echo up") == "up\n"

    def run(self, line: str) -> str | None:
        """The output, or None if the line failed."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.communicate()
        output: str | None = json.loads(answer)
        return output

    def get(self, url: str) -> str | None:
        return self.run(f"curl -fsg -m 20 {url}")
