"""A bare gRPC client for a sandbox's own agent socket, and the ways to flood it.

It imports nothing of ours, so a copy runs inside a sandbox. As a program, with a name from FLOODS,
it floods until its input ends, and then prints how many rounds it made.
"""

import contextlib
import resource
import socket
import sys
import threading
from collections.abc import Callable, Iterator

SOCKET = "/dev/agentjail/agent.sock"
DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, END_HEADERS = 1, 4
FRAME_BYTES = 16384


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    head = len(payload).to_bytes(3, "big") + bytes([kind, flags])
    return head + stream.to_bytes(4, "big") + payload


# With no table of headers, a reply's short values arrive as they are.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b"\0\1\0\0\0\0")


def field(number: int, value: bytes) -> bytes:
    length, left = b"", len(value)
    while left > 127:
        length, left = length + bytes([left & 127 | 128]), left >> 7
    return bytes([number << 3 | 2]) + length + bytes([left]) + value


def shell_call(command: str, directory: str = "/tmp") -> bytes:
    """An EvaluateRequest."""
    named = field(1, b"claude") + field(2, b"Bash") + b"\x18\x01"
    return field(1, named + field(4, directory.encode()) + field(5, command.encode()))


def framed(message: bytes, declared: int | None = None) -> bytes:
    return b"\0" + (len(message) if declared is None else declared).to_bytes(4, "big") + message


def request(body: bytes, stream: int = 1, method: str = "Evaluate", end: bool = True) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/agentjail.v1.Agent/{method}",
        ":authority": "agentjail",
        "content-type": "application/grpc",
    }
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    frames = [frame(HEADERS, END_HEADERS, stream, block)]
    for at in range(0, len(body), FRAME_BYTES):
        frames.append(frame(DATA, 0, stream, body[at : at + FRAME_BYTES]))
    return b"".join(frames) + (frame(DATA, END_STREAM, stream) if end else b"")


def connect() -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(SOCKET)
    return peer


def frames(peer: socket.socket) -> Iterator[tuple[int, int, bytes]]:
    """Ends when the daemon hangs up."""
    with contextlib.suppress(ConnectionError):
        while len(head := peer.recv(9, socket.MSG_WAITALL)) == 9:
            size = int.from_bytes(head[:3], "big")
            yield head[3], head[4], peer.recv(size, socket.MSG_WAITALL) if size else b""


def read_status(peer: socket.socket) -> int | None:
    """Of the next call to end; None if the daemon hangs up instead."""
    for kind, flags, payload in frames(peer):
        if kind == HEADERS and flags & END_STREAM:
            # "grpc-status" in HPACK's Huffman code, then the value's length.
            value = payload.partition(bytes.fromhex("9acac8b21234da8f"))[2]
            return int(value[1 : 1 + value[0]])
    return None


def send(data: bytes) -> int | None:
    with connect() as peer:
        with contextlib.suppress(ConnectionError):
            peer.sendall(data)
        return read_status(peer)


def flood_calls() -> Iterator[object]:
    call = PREFACE + request(framed(shell_call("git status --short && npm test")))
    while True:
        yield send(call)


def flood_streams() -> Iterator[object]:
    body = framed(shell_call("git status --short && npm test"))
    with connect() as peer:
        peer.sendall(PREFACE + frame(WINDOW_UPDATE, 0, 0, (1 << 30).to_bytes(4, "big")))
        for first in range(1, 1 << 30, 16):
            peer.sendall(b"".join(request(body, first + 2 * each) for each in range(8)))
            yield [read_status(peer) for _ in range(8)]


def flood_large_calls() -> Iterator[object]:
    call = PREFACE + request(framed(shell_call("echo some words; " * 3000)))
    while True:
        yield send(call)


def flood_connections() -> Iterator[object]:
    while True:
        connect().close()
        yield None


def flood_idle_connections() -> Iterator[object]:
    held: list[socket.socket] = []
    while True:
        held = [*held[-15:], connect()]
        yield None if len(held) < 16 else list(frames(held[0]))


def flood_pings() -> Iterator[object]:
    with connect() as peer:
        peer.sendall(PREFACE)
        while True:
            peer.sendall(frame(PING, 0, 0, bytes(8)) * 500)
            yield peer.recv(1 << 16)


def flood_oversized() -> Iterator[object]:
    call = PREFACE + request(framed(bytes(900_000), declared=(1 << 32) - 1))
    while True:
        yield send(call)


def flood_malformed() -> Iterator[object]:
    not_utf8 = field(1, field(5, b"\xff\xfe"))
    calls = [b"GET / HTTP/1.1\r\n\r\n" * 9, PREFACE + request(framed(not_utf8))]
    while True:
        yield [send(call) for call in calls]


FLOODS: dict[str, Callable[[], Iterator[object]]] = {
    name.removeprefix("flood_").replace("_", " "): function
    for name, function in list(globals().items())
    if name.startswith("flood_")
}


def main(name: str, threads: int = 64) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rounds = [0] * threads

    def keep_flooding(index: int) -> None:
        while True:
            with contextlib.suppress(ConnectionError):
                for _ in FLOODS[name]():
                    rounds[index] += 1

    for index in range(threads):
        threading.Thread(target=keep_flooding, args=(index,), daemon=True).start()
    print("flooding", flush=True)
    sys.stdin.read()
    print(sum(rounds), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
