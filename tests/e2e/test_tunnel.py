"""--tunnel and network.rules, with real clients and servers."""

import hashlib
import os
import shutil

import pytest
from support import machine
from support.box import bash, python, wait_until
from support.web import TOKEN, recorded, shielded

pytest_plugins = ["support.web"]

FETCH_JAVA = """
class Fetch {
  public static void main(String[] urls) throws Exception {
    var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(urls[0])).build();
    var text = java.net.http.HttpResponse.BodyHandlers.ofString();
    java.net.http.HttpClient.newHttpClient().send(request, text);
    new java.net.URL(urls[0]).openStream().transferTo(System.out);
  }
}
"""
CLIENTS = {
    "curl": ["curl", "-fsS"],
    "curl-http1.0": ["curl", "-fsS", "--http1.0", "--tls-max", "1.2"],
    "node": ["node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)"],
    "urllib": python("import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())"),
    "requests": python("import sys, requests; print(requests.get(sys.argv[1]).text)"),
    "java": ["java", "-XX:TieredStopAtLevel=1", "Fetch.java"],
}
ECHO_PROTO = """
syntax = "proto3";
package shop;
message Note { string text = 1; }
service Echo { rpc Chat(stream Note) returns (stream Note); rpc Fail(Note) returns (Note); }
"""
TALK = """
import socket, ssl, sys
def connect(port, tls=False, protocols=None):
    peer = socket.create_connection(("shop.test", port), 60)
    context = ssl.create_default_context()
    if protocols:
        context.set_alpn_protocols(protocols)
    return context.wrap_socket(peer, server_hostname="shop.test") if tls else peer
def rest(peer):
    try:
        return peer.makefile("rb").read().decode("latin-1")
    except (ConnectionResetError, ssl.SSLError):
        return "reset"
"""


@pytest.fixture
def tunnel(box, web):
    """Runs a command line, or a script, under --tunnel."""
    web.policy(box)
    return lambda command: shielded(
        box, bash(command) if isinstance(command, str) else command, "--tunnel"
    )


def talk(*lines):
    return python(TALK + "\n".join(lines))


@pytest.mark.parametrize("client", CLIENTS)
def test_clients_trust_it_with_no_set_up(box, tunnel, client):
    box.write("Fetch.java", FETCH_JAVA)
    result = tunnel([*CLIENTS[client], "https://shop.test:8443/index.html"])
    assert "hello" in result.ok()
    assert "JAVA_TOOL_OPTIONS" not in result.err
    row = recorded(box, subject="GET shop.test:8443/index.html")
    assert (row["kind"], row["verdict"], row["details"]["status"]) == ("net", "allow", 200)


def test_git_trusts_it(any_box, web):
    web.policy(any_box)
    web.repository()
    script = f"git push -q https://dev:{TOKEN}@shop.test/git/shop.git main"
    any_box.shield(script, flags=["--tunnel"]).ok()
    row = recorded(any_box, subject="POST shop.test/git/shop.git/git-receive-pack")
    assert "Authorization: [redacted]" in row["details"]["request_headers"]


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_large_bodies_arrive_whole_in_both_directions(box, web, tunnel, version):
    data = os.urandom(20 << 20)
    (web.root / "www/large").write_bytes(data)
    curl = f"curl -fsS --http{version} https://shop.test:8443"
    output = tunnel(f"{curl}/large -o large; sha256sum <large; {curl}/py/digest -T - <large").ok()
    digest = hashlib.sha256(data).hexdigest()
    assert output.split() == [digest, "-", digest]
    details = recorded(box, subject="GET shop.test:8443/large")["details"]
    assert (details["protocol"], details["response_bytes"]) == (f"HTTP/{version}", len(data))


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_many_requests_outlast_the_servers_connections(box, tunnel, version):
    output = tunnel(f"curl -fsS --http{version} 'https://shop.test:8443/index.html?[1-50]'").ok()
    assert output == "hello" * 50
    rows = box.audit(subject="GET shop.test:8443/index.html")
    assert sum(row["details"].get("status") == 200 for row in rows) == 50


def test_http2_streams_are_independent(box, web, tunnel):
    (web.root / "www/large").write_bytes(bytes(40 << 20))
    script = """
        const session = require("http2").connect("https://shop.test:8443");
        const get = (path) => session.request({ ":path": path }).on("error", () => {});
        const text = async (stream) => (await stream.toArray()).join("");
        const head = (stream) => new Promise((done) => stream.on("response", done));
        (async () => {
          const stalled = get("/large");
          await head(stalled);
          for (let i = 0; i < 10; i++) {
            const cancelled = get("/large");
            await head(cancelled);
            await new Promise((done) => setTimeout(done, 30));
            cancelled.close(8);
          }
          console.log(await text(get("/index.html")), (await text(stalled)).length);
          session.destroy();
        })();
    """
    assert tunnel(["node", "-e", script]).ok() == f"hello {40 << 20}\n"
    assert len(box.audit(reason="the client ended the stream: CANCEL")) == 10


def test_a_policy_change_reaches_a_running_sandbox(box, web):
    web.policy(box)
    script = (
        "while read; do curl -sS -o /dev/null -w '%{http_code}\\n' -d x https://shop.test; done"
    )
    sandbox = box.start_shield(script, flags=["--tunnel"])

    def post():
        print(file=sandbox.stdin, flush=True)
        return sandbox.stdout.readline()

    assert post() == "200\n"
    web.policy(box, "rules: [{host: shop.test, methods: [GET]}]")
    wait_until(lambda: post() == "403\n", "the new rule")


def test_it_works_through_netproxy(box, web):
    web.policy(box)
    script = "curl -fsS http://shop.test/a https://shop.test/b"
    assert box.shield(script, flags=["--tunnel", "--netproxy"]).ok() == "hellohello"
    assert recorded(box, subject="GET shop.test/a") and recorded(box, subject="GET shop.test/b")


def test_plain_http_is_recorded_decompressed_and_redacted(box, tunnel):
    output = tunnel(
        "curl -fsS --compressed -d password=hunter2hunter2 http://shop.test/zipped"
    ).ok()
    assert "hidden-0123456789" in output
    row = recorded(box, subject="POST shop.test/zipped")
    assert "visible" in row["response_body"]
    assert "hidden-0123456789" not in str(row) and "hunter2" not in str(row)


def test_websocket(box, tunnel):
    script = """
        import asyncio, websockets
        async def main():
            async with websockets.connect("wss://shop.test:5443/chat") as peer:
                for message in ["ping", b"x" * 300000]:
                    await peer.send(message)
                    assert await peer.recv() == message
        asyncio.run(main())
    """
    tunnel(python(script)).ok()
    assert recorded(box, subject="GET shop.test:5443/chat")["details"]["status"] == 101


@pytest.mark.parametrize("port", [6443, 6080])
def test_grpc_streams_both_ways_with_trailers(box, tunnel, port):
    script = """
        import grpc, queue, sys
        target = "shop.test:" + sys.argv[1]
        channel = grpc.insecure_channel(target)
        if sys.argv[1] == "6443":
            channel = grpc.secure_channel(target, grpc.ssl_channel_credentials())
        outbox = queue.Queue()
        call = channel.stream_stream("/shop.Echo/Chat")(iter(outbox.get, None))
        for message in [b"one", b"x" * 3000000, b"three"]:
            outbox.put(message)
            assert next(call) == message
        outbox.put(None)
        print(list(call), dict(call.trailing_metadata()))
        failed = channel.unary_unary("/shop.Echo/Fail").future(b"")
        print(failed.code().name, failed.details())
    """
    assert tunnel(python(script, port)).ok() == "[] {'messages': '3'}\nNOT_FOUND no such cart\n"
    row = recorded(box, subject=f"POST shop.test:{port}/shop.Echo/Chat")
    assert row["details"]["grpc_status"] == "0"


def test_grpcurl_trusts_it_and_is_told_of_a_refusal(box, web):
    grpcurl = shutil.which("grpcurl", path=f"{machine.TOOLS}/conda/bin:{os.environ['PATH']}")
    if not grpcurl:
        pytest.skip("grpcurl is not installed")
    shutil.copy(grpcurl, box.project)
    box.write("echo.proto", ECHO_PROTO)
    web.policy(box, "rules: [{host: shop.test, paths: [/shop.Echo/Chat]}]")
    call = """./grpcurl -proto echo.proto -d '{"text": "hi"}' shop.test:6443 shop.Echo/"$1" """
    assert '"text": "hi"' in box.shield(call, "Chat", flags=["--tunnel"]).ok()
    refused = box.shield(call, "Fail", flags=["--tunnel"]).err
    assert "PermissionDenied" in refused and "network.rules limits shop.test" in refused


@pytest.mark.parametrize("server", ["shop.test:4443", "misnamed.test"])
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_unverified_server_gets_no_request(box, web, tunnel, server, version):
    script = f"curl -ksS {version} https://{server}/"
    assert "certificate verify failed" in tunnel(script).ok()
    assert web.requests() == []
    assert recorded(box, rule="network/upstream")["details"]["status"] == 502
    assert box.sh(script).ok() == "hello"


@pytest.mark.parametrize("url", ["http://shop.test/", "https://shop.test:8443/py/"])
def test_the_host_header_must_agree(box, web, tunnel, url):
    output = tunnel(f"curl -sS -w '%{{http_code}}' -H 'Host: other.test' {url}").ok()
    assert "Host header" in output and output.endswith("403")
    assert web.requests() == []
    assert recorded(box, rule="network/host-header")["verdict"] == "deny"


def test_passthrough_keeps_the_servers_own_certificate(box, web):
    web.policy(box, "tunnel_passthrough: [shop.test]")
    pinned = f'curl -fsS --capath /none --cacert {box.write("ca", web.ca.read_text())} "$1"'
    assert box.shield(pinned, "https://shop.test/", flags=["--tunnel"]).ok() == "hello"
    assert box.shield(pinned, "https://other.test/", flags=["--tunnel"]).status == 60
    assert "tunnel_passthrough" in recorded(box, subject="other.test:443", verdict="deny")["reason"]


def test_other_protocols_pass(tunnel):
    output = tunnel(
        talk(
            "for port, tls, protocols in (7025, 0, []), (7465, 1, []), (7465, 1, ['smtp']):",
            "    peer = connect(port, tls, protocols)",
            "    issuer = tls and peer.getpeercert()['issuer'][-1][0][1][:10]",
            "    greeting = peer.recv(99)",
            "    peer.sendall(b'GET key\\nQUIT\\n')",
            "    print(issuer, greeting, rest(peer).strip())",
        )
    ).ok()
    assert output.splitlines() == [
        f"{issuer} b'220 ready\\r\\n' GET KEY" for issuer in (0, "sandbox CA", "Company CA")
    ]


def test_pipelining_half_close_early_answer_and_reset_are_as_direct(box, web, tunnel):
    script = talk(
        "peer = connect(80)",
        "peer.sendall(b'GET / HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n' * 3)",
        "peer.shutdown(socket.SHUT_WR)",
        "print(rest(peer).count('hello'))",
        "peer = connect(80)",
        "peer.sendall(b'PUT /early HTTP/1.1\\r\\nContent-Length: 9\\r\\n\\r\\n')",
        "print(rest(peer).split()[1])",
        "peer = connect(80)",
        "peer.sendall(b'GET /reset HTTP/1.1\\r\\nHost: shop.test\\r\\n\\r\\n')",
        "print(rest(peer))",
    )
    assert tunnel(script).ok() == box.run(script).ok() == "3\n413\nreset\n"


@pytest.mark.parametrize(
    "connection, data",
    [
        ("80", b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        ("80", b"GET /garbage HTTP/1.1\r\nHost: shop.test\r\n\r\n"),
        ("443, True", b"GET / HTTP/1.1\r\nHost\x00: shop.test\r\n\r\n"),
        ("8443, True, ['h2']", b"this is no HTTP/2 preface at all"),
        ("8443, True, ['h2']", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(9)),
    ],
)
def test_malformed_http_ends_one_connection_and_leaves_a_row(box, tunnel, connection, data):
    output = tunnel(
        talk(
            f"good, bad = connect(443, True), connect({connection})",
            f"bad.sendall({data!r})",
            "rest(bad)",
            "good.sendall(b'GET / HTTP/1.0\\r\\n\\r\\n')",
            "print(rest(good))",
        )
    ).ok()
    assert output.endswith("hello\n")
    assert "malformed HTTP" in recorded(box, rule="network/malformed")["reason"]


def test_malformed_tls_leaves_a_row(box, tunnel):
    tunnel(
        talk(
            "import os",
            "peer = connect(443, True)",
            "os.write(peer.fileno(), b'\\x17\\x03\\x03\\x00\\x20' + bytes(32))",
            "rest(peer)",
        )
    ).ok()
    assert "TLS failed" in recorded(box, rule="network/malformed")["reason"]


@pytest.mark.parametrize("url", ["http://shop.test", "https://shop.test", "https://shop.test:8443"])
def test_rules_hold_without_the_tunnel_and_say_why(box, web, url):
    rule = "{host: shop.test, methods: [GET], paths: [/index.html]}"
    web.policy(box, f"tunnel_passthrough: [shop.test]\nrules: [{rule}]")
    script = """
        curl -sS "$1/index.html"; echo
        curl -sS -w '%{http_code}\n' -d x "$1/index.html"
        curl -sS -w '%{http_code}\n' --path-as-is "$1/index.html/../py/"
    """
    allowed, why, status, _, second_status = box.shield(script, url).ok().splitlines()
    assert (allowed, status, second_status) == ("hello", "403", "403")
    assert "POST /index.html is not allowed" in why and "policy.yaml:" in why
    assert {request["path"] for request in web.requests()} <= {"/index.html"}
    assert len(box.audit(rule="network/request", verdict="deny")) == 2


def test_a_host_with_rules_takes_nothing_but_http(box, web):
    web.policy(box, "rules: [{host: shop.test, methods: [GET]}]")
    script = talk(
        "for data in b'\\r\\nPOST / HTTP/1.0\\r\\n\\r\\n', b'post / HTTP/1.0\\r\\n\\r\\n':",
        "    peer = connect(80)",
        "    peer.sendall(data)",
        "    print(rest(peer)[9:12])",
    )
    assert shielded(box, script).ok() == "403\n\n"
    assert web.requests() == []


def test_the_authority_is_the_sandboxs_own_and_survives_a_restart(box, web, tunnel):
    script = "cp /dev/agentjail/ca.pem first.pem; echo copied; read; curl -fsS https://shop.test/"
    first = box.start_shield(script, flags=["--tunnel"])
    assert first.stdout.readline() == "copied\n"
    assert tunnel("curl --capath /none --cacert first.pem https://shop.test/").status == 60
    assert "PRIVATE KEY" not in tunnel("cat /dev/agentjail/*.pem").ok()
    box.ctl("daemon", "restart").ok()
    assert first.communicate("\n", 60)[0] == "hello"


def test_a_company_ca_comes_from_the_policy_or_the_launch(box, web):
    fetch = "curl -fsS https://shop.test/"
    box.policy("network: {extra_hosts: [shop.test]}")
    assert box.shield(fetch).status == 60
    assert "network.ca_file" in box.shield("curl https://shop.test/", flags=["--tunnel"]).ok()
    company = {"NODE_EXTRA_CA_CERTS": str(web.ca)}
    assert box.shield(fetch, flags=["--tunnel"], env=company).ok() == "hello"
    box.write("~/.npmrc", f"cafile={web.ca}\n")
    assert box.shield(fetch, flags=["--tunnel"]).ok() == "hello"
    web.policy(box)
    assert box.shield(fetch).ok() == "hello"
