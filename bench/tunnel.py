"""--tunnel against direct TLS, with nginx on a test host."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, daemon_megabytes
from support.box import Box, python
from support.nginx import NGINX_PORT, make_certificates, start_nginx

TUNNEL = ["agentjail-shield", "--tunnel", "--"]
SITE = f"https://shop.test:{NGINX_PORT}"
CONNECTIONS = 1000
HOLD = """
    import resource, socket, ssl, sys
    count, port = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    context = ssl.create_default_context()
    def connect():
        plain = socket.create_connection(("shop.test", port))
        return context.wrap_socket(plain, server_hostname="shop.test")
    peers = [connect() for _ in range(count)]
    for peer in peers:
        peer.sendall(b"HEAD /1g HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n")
    print(sum(peer.recv(999).startswith(b"HTTP/1.1 200") for peer in peers))
    input()
"""


def download(bench: Bench, box: Box, version: str) -> Row:
    curl = ["curl", "-fsS", f"--http{version}", "-o", "/dev/null", f"{SITE}/1g"]
    timings = bench.side_by_side(box, [[*TUNNEL, *curl], curl], rounds=7, warm_up=1)
    ours, direct = (1024 / timing.median * 1000 for timing in timings)
    measure = f"1 GiB over HTTP/{version}, `--tunnel` against direct TLS"
    return Row(measure, f"{ours:.0f} MiB/s", f"{direct:.0f} MiB/s", ours / direct, at_least=0.5)


def slow_reader(box: Box, version: str) -> Row:
    """Samples the daemon after each GiB, which curl takes slower than nginx sends it."""
    script = f"""
        curl -fsS --http{version} --limit-rate 300M {SITE}/10g |
          for _ in $(seq 10); do dd bs=1M count=1K iflag=fullblock of=/dev/null; echo; done
    """
    reader = box.start_shield(script, flags=["--tunnel"])
    assert reader.stdout
    sizes = [daemon_megabytes(box) for _ in reader.stdout]
    assert reader.wait() == 0 and len(sizes) == 10
    measure = (
        f"Daemon's peak size over 10 GiB of HTTP/{version} to a slow reader, against the first"
    )
    peak = max(sizes)
    return Row(measure, f"{peak:.0f} MiB", f"{sizes[0]:.0f} MiB", peak / sizes[0], at_most=1.2)


def hold_connections(box: Box) -> Row:
    client = box.spawn([*TUNNEL, *python(HOLD, CONNECTIONS, NGINX_PORT)])
    assert client.stdout
    held = int(client.stdout.readline())
    ours = f"{held}, in {daemon_megabytes(box):.0f} MiB"
    client.communicate("\n")
    return Row(
        "Connections held under `--tunnel`", ours, str(CONNECTIONS), held / CONNECTIONS, at_least=1
    )


def measure(bench: Bench) -> Iterator[Row]:
    root = Path(tempfile.mkdtemp(dir=bench.run))
    root.chmod(0o755)
    authority = make_certificates(root)
    hosts = bench.hosts()
    hosts.name("shop.test")
    start_nginx(hosts, root)
    for gibibytes in (1, 10):
        with open(root / f"www/{gibibytes}g", "wb") as sparse:
            sparse.truncate(gibibytes << 30)
    box = bench.box()
    box.policy("network: {extra_hosts: [shop.test]}")
    box.env["CURL_CA_BUNDLE"] = str(authority)
    for version in ("1.1", "2"):
        yield download(bench, box, version)
    for version in ("1.1", "2"):
        yield slow_reader(box, version)
    yield hold_connections(box)
