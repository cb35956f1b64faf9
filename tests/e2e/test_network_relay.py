"""A relayed connection behaves as a direct one, and bad input ends only that connection."""

import hashlib
import os
import queue
import select
import signal
import socket
import threading
from pathlib import Path

import pytest
from support.box import is_alive, python, wait_until
from support.hosts import PUBLIC_V6
from support.network_lab import (
    Session,
    echo,
    network_policy,
    read_all,
    reset,
    shielded,
    wait_for_row,
)

pytest_plugins = ["support.network_fixtures"]

PRELUDE = """
import hashlib, os, resource, socket, ssl, struct, sys, threading, time
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)

def connect():
    return socket.create_connection(("peer.example.test", 7000), 60)

def read_all(peer):
    data = b""
    try:
        while piece := peer.recv(1 << 20):
            data += piece
    except ConnectionResetError:
        return data, "reset"
    return data, "end"

def hello(name):
    sent = ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, False, name).do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()
"""


def client(script, *args):
    return python(PRELUDE + python(script)[-1], *args)


def same_as_direct(box, script):
    """Runs a client unconfined and confined, and returns the output, which must agree."""
    direct = box.run(client(script)).ok()
    assert box.run(shielded(client(script))).ok() == direct
    return direct


def daemon_pid(box):
    return box.status()["daemon"]["pid"]


def test_client_half_close_still_gets_the_answer(box, peer):
    peer(lambda server: server.sendall(read_all(server).upper()))
    script = "c = connect(); c.sendall(b'abc'); c.shutdown(socket.SHUT_WR); print(read_all(c))"
    assert same_as_direct(box, script) == "(b'ABC', 'end')\n"


def test_server_may_speak_first_and_half_close(box, peer):
    heard = queue.Queue()

    def speak(server):
        server.sendall(b"220 ready")
        server.shutdown(socket.SHUT_WR)
        heard.put(read_all(server))

    peer(speak)
    script = "c = connect(); print(read_all(c)); c.sendall(b'late')"
    assert same_as_direct(box, script) == "(b'220 ready', 'end')\n"
    assert [heard.get(timeout=30) for _ in range(2)] == [b"late"] * 2


def test_server_reset_arrives_as_one_after_its_last_bytes(box, peer):
    peer(lambda server: (server.recv(1), server.sendall(b"sorry"), reset(server)))
    script = "c = connect(); c.sendall(b'!'); print(read_all(c))"
    assert same_as_direct(box, script) == "(b'sorry', 'reset')\n"


def test_client_reset_arrives_as_one(box, peer):
    endings = queue.Queue()

    def listen(server):
        server.sendall(b"!")
        try:
            endings.put(read_all(server))
        except ConnectionResetError:
            endings.put("reset")

    peer(listen)
    linger = "socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0)"
    same_as_direct(box, f"c = connect(); c.recv(1); c.setsockopt({linger}); c.close()")
    assert [endings.get(timeout=30) for _ in range(2)] == ["reset"] * 2


def test_reset_after_a_half_close_frees_the_connection(box, peer):
    endings = queue.Queue()

    def listen(server):
        read_all(server)
        server.sendall(b"!")
        watch = select.poll()
        watch.register(server, select.POLLERR)
        endings.put(bool(watch.poll(60_000)))

    peer(listen)
    script = "c = connect(); c.shutdown(socket.SHUT_WR); c.recv(1, socket.MSG_PEEK); c.close()"
    for argv in (client(script + "; input()"), shielded(client(script + "; input()"))):
        box.spawn(argv)
        assert endings.get(timeout=70)


def test_early_refusal_of_an_upload_can_be_read(box, peer):
    peer(lambda server: (server.recv(1), server.sendall(b"too large"), reset(server)))
    script = """
        c = connect()
        try:
            while True:
                c.sendall(bytes(1 << 16))
        except ConnectionError:
            print(c.recv(100))
    """
    assert same_as_direct(box, script) == "b'too large'\n"


def test_urgent_data_neither_stalls_nor_cuts_the_stream(box, peer):
    peer(lambda server: server.sendall(read_all(server)))
    script = """
        c = connect(); c.sendall(b"1"); c.send(b"!", socket.MSG_OOB); c.sendall(b"2")
        c.shutdown(socket.SHUT_WR); print(read_all(c))
    """
    assert same_as_direct(box, script) == "(b'12', 'end')\n"


def test_upload_outlives_the_sandbox(box, peer):
    heard = queue.Queue()
    exited = threading.Event()
    peer(lambda server: (exited.wait(60), heard.put(len(read_all(server)))))
    box.run(shielded(client("connect().sendall(bytes(500_000))"))).ok()
    exited.set()
    assert heard.get(timeout=30) == 500_000


def test_streams_with_slow_readers_stay_apart_and_whole(box, peer):
    peer(echo)
    script = """
        from concurrent.futures import ThreadPoolExecutor
        def check(_):
            c, data = connect(), b"!" + os.urandom(24 << 20)
            send = lambda: (c.sendall(data), c.shutdown(socket.SHUT_WR))
            threading.Thread(target=send).start()
            time.sleep(0.3)
            return c.makefile("rb").read() == data
        print(list(ThreadPoolExecutor(3).map(check, range(3))))
    """
    assert box.run(shielded(client(script))).ok() == "[True, True, True]\n"


def test_large_download_over_tls_is_whole(box, hosts, site):
    data = os.urandom(20 << 20)
    (site.www / "big").write_bytes(data)
    network_policy(box, extra_hosts=[hosts.name("api.example.test")])
    digest = box.shield("curl -fsS https://api.example.test/big | sha256sum").ok()
    assert digest.split()[0] == hashlib.sha256(data).hexdigest()


def test_closed_port_is_a_reset_and_a_row(box, peer):
    script = "try: print(read_all(connect())[1])\nexcept ConnectionResetError: print('reset')"
    assert box.run(shielded(client(script))).ok() == "reset\n"
    assert "Connection refused" in wait_for_row(box, rule="network/unreachable")["reason"]


def test_server_name_must_agree_with_the_host(box, hosts, site):
    network_policy(box, extra_hosts=[hosts.name("api.example.test")])
    box.refused("curl -fsS --connect-to ::api.example.test: https://other.example.test/")
    assert "other.example.test" in wait_for_row(box, rule="network/server-name")["reason"]
    assert site.requests() == ["other.example.test GET / HTTP/1.1"]  # The unconfined one.


HELLOS = {
    "another name, a byte at a time": ("hello('other.test')", "network/server-name"),
    "cut short": ("hello('peer.example.test')[:-1]", "network/malformed"),
    "control byte in the name": (
        "hello('peer.example.test').replace(b'peer.', b'peer\\0')",
        "network/malformed",
    ),
    "impossible length": ("b'\\x16\\3\\1\\xff\\xff'", "network/malformed"),
}


@pytest.mark.parametrize("case", HELLOS)
def test_bad_hello_closes_that_connection_alone(box, peer, case):
    peer(echo)
    expression, rule = HELLOS[case]
    script = f"""
        def echoed(data):
            c = connect()
            c.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                for byte in data:
                    c.send(bytes([byte]))
                c.shutdown(socket.SHUT_WR)
            except OSError:
                pass
            return read_all(c)[0]
        held, good = connect(), hello("peer.example.test")
        print(echoed({expression}), echoed(good) == good)
        held.sendall(b"!"); print(held.recv(1))
    """
    assert box.run(shielded(client(script))).ok() == "b'' True\nb'!'\n"
    wait_for_row(box, verdict="deny", rule=rule)


def test_malformed_dns_is_refused_and_recorded(box, peer):
    script = r"""
        head = b"id\1\0\0\1\0\0\0\0\0\0"
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.connect(("127.0.0.53", 53))
        udp.send(b"")
        for name in (b"\xc0\x0c", b"\x11peer.example.test\0", b"\x05\x1b[2J\0\4test\0"):
            udp.send(head + name + b"\0\1\0\1")
            print(udp.recv(512)[3] & 15)
        tcp = socket.create_connection(("127.0.0.53", 53))
        tcp.sendall(b"\0\3abc")
        print(read_all(tcp)[0], socket.gethostbyname("peer.example.test")[:4])
    """
    assert box.run(shielded(client(script))).ok() == "1\n3\n3\nb'' 29.1\n"
    rows = box.audit(kind="net", verdict="deny", rule="network/malformed")
    assert len(rows) == 3 and not any("\x1b" in row["subject"] for row in rows)


def test_flood_of_refusals_is_bounded_and_hides_no_connection(box, peer):
    peer(echo)
    script = r"""
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.connect(("127.0.0.53", 53))
        for number in range(5000):
            udp.send(b"id\1\0\0\1\0\0\0\0\0\0\5n%04d\4test\0\0\1\0\1" % number)
            udp.recv(512)
        c = connect(); c.sendall(b"!"); c.recv(1)
    """
    box.run(shielded(client(script))).ok()
    wait_for_row(box, verdict="allow", subject="peer.example.test:7000")
    wait_for_row(box, rule="network/limit", subject="audit rows")
    assert len(box.audit(rule="network/unlisted")) < 5000


def test_one_sandbox_at_its_limit_does_not_starve_another(box, hosts, site):
    network_policy(box, extra_hosts=[hosts.name("api.example.test")])
    script = """
        address, held = socket.gethostbyname("api.example.test"), []
        try:
            while len(held) < 3000:
                c = socket.create_connection((address, 80))
                c.sendall(b"HEAD / HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")
                assert c.recv(1000).startswith(b"HTTP/1.1 200")
                held.append(c)
        except ConnectionError:
            pass
        print(len(held)); input()
    """
    greedy = box.spawn(shielded(client(script)))
    assert 1000 <= int(greedy.stdout.readline()) <= 2048
    box.shield("curl -fsS http://api.example.test/").ok()
    wait_for_row(box, rule="network/limit", subject="connections")


def test_finished_sandbox_leaves_nothing_in_the_daemon(box, peer):
    idle = threading.Event()
    peer(echo)
    peer(lambda server: idle.wait(60), port=7001)
    script = """
        server = socket.create_server(("127.0.0.1", 0))
        never_closed = socket.create_connection(("peer.example.test", 7001))
        c = connect(); c.sendall(b"!"); c.recv(1)
    """

    def sockets():
        with os.scandir(f"/proc/{pid}/fd") as entries:
            links = [os.path.realpath(entry.path) for entry in entries]
        return {link for link in links if "socket:" in link or "net:" in link or "seccomp" in link}

    box.ctl("daemon", "start").ok()
    pid = daemon_pid(box)
    before = sockets()
    box.run(shielded(client(script))).ok()
    wait_until(lambda: sockets() <= before, "the sandbox's descriptors to close")
    idle.set()
    assert not list(Path(box.home, ".agentjail").glob("run/*/names"))


@pytest.mark.parametrize("how", ["restart", "crash"])
def test_network_resumes_with_the_daemon(box, hosts, loopback_server, how):
    hosts.http()
    port = loopback_server()
    network_policy(box, extra_hosts=[hosts.name("api.example.test")], host_ports=[port])
    session = Session(box)
    address = session.run("dig +short api.example.test").strip()
    serve = "python3 -m http.server -b 127.0.0.1 {} >/dev/null &"
    session.run(serve.format(4321))
    wait_until(lambda: hosts.accepts(4321, "127.0.0.1"), "the server")

    pid = daemon_pid(box)
    if how == "crash":
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid), "the daemon to die")
    else:
        box.ctl("daemon", "restart").ok()
    wait_until(lambda: session.get(f"http://{address}/"), "the cached address")
    assert session.get("http://api.example.test/") and session.get(f"http://localhost:{port}/")
    assert session.get(f"http://{hosts.name('other.example.test')}/") is None
    session.run(serve.format(4322))
    for published in (4321, 4322):
        url = f"http://127.0.0.1:{published}/README.md"
        wait_until(lambda: box.run(["curl", "-s", url]).out == "hello\n", url)


def test_stream_cut_by_a_crash_never_looks_complete(box, peer):
    peer(lambda server: (server.sendall(b"!"), server.recv(1, socket.MSG_PEEK)))
    reader = box.spawn(shielded(client("c = connect(); print(c.recv(1)); print(read_all(c)[1])")))
    assert reader.stdout.readline() == "b'!'\n"
    os.kill(daemon_pid(box), signal.SIGKILL)
    assert reader.stdout.readline() == "reset\n"


def test_a_recorded_request_has_its_ipv6_address_in_brackets(box, site):
    network_policy(box, extra_hosts=[PUBLIC_V6], tunnel=True)
    box.shield('curl -sSg -m 20 "$1"', f"http://[{PUBLIC_V6}]/page").ok()
    wait_for_row(box, subject=f"GET [{PUBLIC_V6}]/page")
