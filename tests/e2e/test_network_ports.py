"""The host's ports inside, and the sandbox's outside."""

import socket

import pytest
from support.box import python, wait_until
from support.network_lab import (
    Session,
    greet,
    network_policy,
    on_loopback,
    read_all,
    serving,
    shielded,
    wait_for_row,
)

pytest_plugins = ["support.network_fixtures"]

CURL = 'curl -fsSg -m 20 "$@"'
# Listens from a thread, as Go and Java do, and stops at a line of input.
SERVER = """
    import socket, sys, threading
    def serve():
        print(server.listen() or server.getsockname()[1])
        while True:
            with server.accept()[0] as peer:
                peer.sendall(b"hello from inside")
    server = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET)
    server.bind((sys.argv[1], int(sys.argv[2])))
    threading.Thread(target=serve, daemon=True).start()
    input()
    with socket.create_connection((sys.argv[1], server.getsockname()[1])) as own:
        print(own.recv(100).decode())
    server.shutdown(socket.SHUT_RDWR)
    input()
"""


def start_server(box, address="127.0.0.1", port=0):
    process = box.spawn(shielded(python(SERVER, address, port)))
    return process, int(process.stdout.readline())


def stop_server(process):
    """Returns what the server told a client inside."""
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def fetch(port, address="127.0.0.1"):
    with socket.create_connection((address, port), 30) as connection:
        return read_all(connection)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_host_port_needs_its_own_grant(box, loopback_server, address):
    granted, other = loopback_server(address=address), loopback_server()
    network_policy(box, host_ports=[granted])
    for host in ("localhost", "127.0.0.1", "[::1]"):
        assert box.shield(CURL, f"http://{host}:{granted}/").ok() == "hello from the host\n"
    box.refused(CURL, f"http://localhost:{other}/")
    wait_for_row(box, verdict="allow", rule="network/host-port", subject=f"localhost:{granted}")


def test_host_port_is_granted_and_revoked_in_a_running_sandbox(box, loopback_server):
    first, second = loopback_server(), loopback_server()
    network_policy(box, host_ports=[first])
    session = Session(box)
    assert session.get(f"http://localhost:{second}/") is None
    network_policy(box, host_ports=[second])
    wait_until(lambda: session.get(f"http://localhost:{second}/"), "the new port")
    assert session.get(f"http://localhost:{first}/") is None
    bind = f'import socket; socket.create_server(("127.0.0.1", {first}))'
    assert session.run(f"python3 -c '{bind}'") is not None


def test_local_follows_the_hosts_servers_and_keeps_closed_ports_closed(box):
    network_policy(box, local=True)
    session = Session(box)
    with serving(on_loopback(), greet) as port:
        wait_until(lambda: session.get(f"http://localhost:{port}/"), "the later server")
    probe = f"exec 3<>/dev/tcp/127.0.0.1/{port}"
    wait_until(lambda: session.run(probe) is None, "the port to refuse connections")
    server, published = start_server(box)
    assert fetch(published) == b"hello from inside"
    assert stop_server(server) == "hello from inside\n"


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1", "::"])
def test_server_is_published_on_loopback_by_the_time_it_listens(box, hosts, address):
    server, port = start_server(box, address)
    assert fetch(port) == fetch(port, "::1") == b"hello from inside"
    assert not hosts.accepts(port, "203.0.113.1")
    wait_for_row(box, verdict="allow", rule="network/publish", subject=f"localhost:{port}")
    assert stop_server(server) == "hello from inside\n"
    wait_until(lambda: not hosts.accepts(port, "127.0.0.1"), "the port to be freed")


def test_published_port_is_freed_when_the_sandbox_is_killed(any_box, hosts):
    server, port = start_server(any_box)
    assert fetch(port) == b"hello from inside"
    server.kill()
    wait_until(lambda: not hosts.accepts(port, "127.0.0.1"), "the port to be freed")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_port_in_use_on_the_host_is_left_alone(box, hosts, loopback_server, address):
    port = loopback_server(address=address)
    server, _ = start_server(box, port=port)
    assert fetch(port, address).endswith(b"hello from the host\n")
    assert not hosts.accepts(port, "::1" if address == "127.0.0.1" else "127.0.0.1")
    assert "in use" in wait_for_row(box, verdict="deny", rule="network/publish")["reason"]
    assert stop_server(server) == "hello from inside\n"


def test_trusted_ports_are_never_published_even_while_their_servers_are_down(box, hosts):
    network_policy(box, host_ports=[5432], proxy="127.0.0.1:3128")
    _, port = start_server(box)
    start_server(box, port=3128)
    assert fetch(port)
    assert not hosts.accepts(5432, "127.0.0.1") and not hosts.accepts(3128, "127.0.0.1")


@pytest.mark.parametrize("listed", [[], [4321]])
def test_only_listed_ports_are_published(box, hosts, listed):
    network_policy(box, publish=listed)
    for port in (4321, 4322):
        start_server(box, port=port)
        assert hosts.accepts(port, "127.0.0.1") == (port in listed)
    network_policy(box, publish=[4322])
    wait_until(lambda: hosts.accepts(4322, "127.0.0.1"), "the newly listed port")
    wait_until(lambda: not hosts.accepts(4321, "127.0.0.1"), "the unlisted port to close")


def test_listen_keeps_its_meaning(box):
    script = """
        import ctypes, os, socket, struct
        libc = ctypes.CDLL(None, use_errno=True)
        datagrams = socket.socket(type=socket.SOCK_DGRAM)
        for fd in (-1, 0, datagrams.fileno()):
            print(libc.listen(fd, 1), ctypes.get_errno())
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("\\0test"); server.listen(); client.connect("\\0test")
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        print(struct.unpack("3i", credentials)[0] == os.getpid())
        for _ in range(200):
            socket.create_server(("127.0.0.1", 4321)).close()
    """
    assert box.run(shielded(python(script))).ok() == box.run(python(script)).ok()


@pytest.mark.parametrize("flag", ["--tunnel", "--netproxy"])
def test_a_host_port_answers_to_the_machines_own_name(box, flag):
    def answer(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    with serving(on_loopback(), answer) as port:
        network_policy(box, host_ports=[port])
        url = f"http://{socket.gethostname()}:{port}/"
        assert box.shield(CURL, url, flags=[flag]).ok() == "hi"


def test_why_names_the_entry_that_grants_a_host_port(box):
    box.ctl("allow", "host", "localhost:5432").ok()
    assert "policy.yaml:" in box.ctl("why", "host", "127.0.0.1:5432").ok()
