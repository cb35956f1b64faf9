"""The default relay against a direct connection and slirp4netns, with nginx on a test host."""

import contextlib
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, Timing, compare, daemon_megabytes
from hook import COMMAND, HOOK, INSIDE, PAUSE_MS, save_call
from support.box import Box, python
from support.hosts import PUBLIC
from support.network_lab import Site, make_certificates

SITE = "http://files.example.test"
CONNECTIONS = 1000
ROUNDS = 7
CURL = ["curl", "-fsS", "-o", "/dev/null", "-w", "%{speed_download}"]
HOLD = """
    import resource, socket, sys
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    peers = [socket.create_connection(("files.example.test", 80)) for _ in range(int(sys.argv[1]))]
    for peer in peers:
        peer.sendall(b"HEAD / HTTP/1.1\\r\\nHost: files.example.test\\r\\n\\r\\n")
    print(sum(peer.recv(999).startswith(b"HTTP/1.1 200") for peer in peers))
    input()
"""
# curl takes the file slower than nginx sends it, and a line is printed after each GiB.
READ_SLOWLY = f"""
    curl -fsS --limit-rate 300M {SITE}/10g |
      for _ in $(seq 10); do dd bs=1M count=1K iflag=fullblock of=/dev/null; echo; done
"""


@contextlib.contextmanager
def behind_slirp() -> Iterator[list[str]]:
    """Gives the prefix that runs a command behind slirp4netns, at its fastest MTU."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise SystemExit("slirp4netns needs /dev/net/tun; run scripts/bench as a user who has it")
    pipe = subprocess.PIPE
    with subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], stdin=pipe, stdout=pipe) as h:
        assert h.stdout and h.stdout.readline()
        options = ["--configure", "--mtu=65520", "--ready-fd=3", "--exit-fd=0", str(h.pid), "tap0"]
        quietly = ["sh", "-c", 'exec slirp4netns "$@" 3>&1 >/dev/null 2>&1', "sh", *options]
        with subprocess.Popen(quietly, stdin=pipe, stdout=pipe) as slirp:
            assert slirp.stdout and slirp.stdout.read(1), "slirp4netns did not start"
            yield ["nsenter", "-n", "-t", str(h.pid)]


def download(box: Box) -> Iterator[Row]:
    with behind_slirp() as slirp:
        commands = [
            box.as_user([*INSIDE, *CURL, f"{SITE}/1g"]),
            box.as_user([*CURL, f"{SITE}/1g"]),
            [*slirp, *box.as_user([*CURL, f"http://{PUBLIC}/1g"])],
        ]
        rounds = [
            [float(subprocess.check_output(argv, env=box.env, cwd=box.cwd)) for argv in commands]
            for _ in range(ROUNDS + 1)
        ]
    ours, direct, slirped = (statistics.median(rates) / 2**20 for rates in zip(*rounds[1:]))
    for name, peer, target in (("a direct connection", direct, 0.6), ("slirp4netns", slirped, 2)):
        figures = f"{ours:.0f} MiB/s", f"{peer:.0f} MiB/s"
        yield Row(
            f"1 GiB through the relay, against {name}", *figures, ours / peer, at_least=target
        )


def slow_reader(box: Box) -> Row:
    reader = box.start_shield(READ_SLOWLY)
    assert reader.stdout
    sizes = [daemon_megabytes(box) for _ in reader.stdout]
    assert reader.wait() == 0 and len(sizes) == 10
    measure = "Daemon's peak size over 10 GiB relayed to a slow reader, against the first"
    peak = max(sizes)
    return Row(measure, f"{peak:.0f} MiB", f"{sizes[0]:.0f} MiB", peak / sizes[0], at_most=1.2)


def under_load(bench: Bench, box: Box) -> Iterator[Row]:
    call = save_call(box, "Bash", command=COMMAND)

    def time_hook() -> Timing:
        return bench.side_by_side(box, [HOOK], 500, stdin=call, under=INSIDE, pause_ms=PAUSE_MS)[0]

    idle = time_hook()
    holder = box.spawn([*INSIDE, *python(HOLD, CONNECTIONS)])
    assert holder.stdout
    held = int(holder.stdout.readline())
    figures = f"{held}, in {daemon_megabytes(box):.0f} MiB", str(CONNECTIONS)
    yield Row("Connections held through the relay", *figures, held / CONNECTIONS, at_least=1)

    for name, limit in (("a slow reader", "300M"), ("a download at full speed", "0")):
        loop = f"while true; do curl -fsS -o /dev/null --limit-rate {limit} {SITE}/10g; done"
        stream = box.start_shield(loop)
        busy = time_hook()
        assert stream.poll() is None
        stream.kill()
        yield compare(f"A hook call beside those and {name}, against idle", busy, idle, 2.0)
    holder.communicate("\n")


def measure(bench: Bench) -> Iterator[Row]:
    root = Path(tempfile.mkdtemp(dir=bench.run))
    hosts = bench.hosts()
    hosts.name("files.example.test")
    site = Site(hosts, root, make_certificates(root / "certificates"))
    for gibibytes in (1, 10):
        with open(site.www / f"{gibibytes}g", "wb") as sparse:
            sparse.truncate(gibibytes << 30)
    box = bench.box()
    box.policy("network: {extra_hosts: [files.example.test]}")
    yield from download(box)
    yield slow_reader(box)
    yield from under_load(bench, box)
