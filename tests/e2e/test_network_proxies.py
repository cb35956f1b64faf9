"""Company proxies, --netproxy and agentjail-netproxy."""

import os
import subprocess

import pytest
from support.box import wait_until
from support.hosts import LAN, OTHER_PUBLIC, PUBLIC, PUBLIC_V6
from support.network_lab import network_policy, wait_for_row

pytest_plugins = ["support.network_fixtures"]

CURL = 'curl -fsSg -m 20 "$@"'
PASSWORD = "pw-4f9a.x"
PROXY = f"http://dev:{PASSWORD.replace('.', '%2E')}@proxy.example.test:3128"
HIDDEN = "hidden.example.test"  # Only the proxy resolves it.


def start_with_own_hosts(box, hosts, argv, port):
    table = box.write(box.root / "proxy-hosts", f"{PUBLIC} {HIDDEN} other.example.test\n")
    script = 'mount --bind "$0" /etc/hosts && exec "$@"'
    log = open(box.root / "proxy.log", "w")
    with log:
        hosts.spawn(["unshare", "-m", "sh", "-c", script, table, *argv], stdout=log, stderr=log)
    wait_until(lambda: hosts.accepts(port, LAN), argv[0])
    hosts.name("proxy.example.test", LAN)
    network_policy(box, extra_hosts=["*.example.test"], blocked_hosts=["other.example.test"])


@pytest.fixture
def tinyproxy(box, hosts, site):
    """As in many companies, it wants a password and tunnels only to port 443. Gives its log."""
    settings = f"Port 3128\nBasicAuth dev {PASSWORD}\nConnectPort 443\nLogLevel Connect\n"
    configuration = box.write(box.root / "tinyproxy.conf", settings)
    start_with_own_hosts(box, hosts, ["tinyproxy", "-d", "-c", configuration], 3128)
    return (box.root / "proxy.log").read_text


def test_allowed_traffic_goes_through_the_proxy_and_refused_traffic_never(box, tinyproxy):
    box.env["HTTPS_PROXY"] = PROXY
    assert box.shield(CURL, f"https://{HIDDEN}/").ok() == f"hello from {HIDDEN}\n"
    assert f"CONNECT {HIDDEN}:443" in tinyproxy()
    assert box.shield(CURL, "https://other.example.test/").status != 0
    assert "other.example.test" not in tinyproxy()
    box.sh(CURL, "https://other.example.test/").ok()

    assert "proxy" not in box.shield("env").ok().lower().replace(str(box.root).lower(), "")
    assert "proxy.example.test:3128" in str(wait_for_row(box, subject=f"{HIDDEN}:443"))
    assert "pw-4f9a" not in str(box.audit())


def test_each_launch_has_its_own_proxy_and_the_policy_wins(box, tinyproxy):
    url = f"https://{HIDDEN}/"
    box.shield(CURL, url, env={"https_proxy": PROXY}).ok()
    assert box.shield(CURL, url).status != 0
    network_policy(box, extra_hosts=[HIDDEN], proxy=f"dev:{PASSWORD}@[{PUBLIC_V6}]:3128")
    box.shield(CURL, url, env={"https_proxy": "http://gone.example.test:1"}).ok()


def test_plain_http_passes_a_proxy_that_will_not_tunnel_it(box, site, tinyproxy):
    box.env["HTTP_PROXY"] = box.env["HTTPS_PROXY"] = PROXY
    data = box.write("data", os.urandom(2 << 20)).read_bytes()
    box.shield(CURL, "-T", "data", f"http://{HIDDEN}/upload/data").ok()
    assert (site.www / "upload/data").read_bytes() == data
    assert box.shield(CURL, f"http://{HIDDEN}:8080/").ok() == f"hello from {HIDDEN}\n"
    # The request line names the host that the proxy connects to.
    target = ["--request-target", "http://other.example.test/"]
    assert box.shield(CURL, *target, f"http://{HIDDEN}/").status != 0
    assert "other.example.test" not in tinyproxy()


@pytest.mark.parametrize("local", [False, True])
def test_tool_that_names_the_proxy_itself_works_within_the_policy(box, tinyproxy, local):
    network_policy(box, extra_hosts=[HIDDEN], proxy=PROXY, local=local)
    box.shield(CURL, "-x", "proxy.example.test:3128", f"https://{HIDDEN}/").ok()
    box.refused(CURL, "-x", PROXY, "https://other.example.test/")


def test_no_proxy_goes_direct(box, hosts, tinyproxy):
    box.env |= {"HTTPS_PROXY": PROXY, "NO_PROXY": "x.test, near.example.test"}
    box.shield(CURL, f"https://{hosts.name('near.example.test')}/").ok()
    assert "near.example.test" not in tinyproxy()


def test_proxy_is_no_way_to_the_lan(box, hosts, tinyproxy):
    box.env["HTTPS_PROXY"] = PROXY
    assert box.shield(CURL, f"https://{hosts.name('wiki.example.test', LAN)}/").status != 0
    wait_for_row(box, verdict="deny", rule="network/local")
    assert "wiki.example.test" not in tinyproxy()


def test_proxy_failures_say_why_and_never_go_direct(box, hosts, site, tinyproxy):
    url = f"https://{hosts.name('api.example.test')}/"
    for proxy, cause in [
        ("http://proxy.example.test:3128", "credentials"),
        ("http://proxy.example.test:9", "Connection refused"),
        ("ftp://dev:secret@proxy.example.test", "HTTPS_PROXY is unusable"),
    ]:
        result = box.shield(CURL, url, env={"HTTPS_PROXY": proxy})
        assert result.status != 0
        assert cause in box.audit(rule="network/unreachable")[-1]["reason"]
    assert "HTTPS_PROXY is unusable" in result.err and "secret" not in result.err
    assert site.requests() == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_tunnel_works_through_the_proxy_and_says_when_that_fails(box, tinyproxy, scheme):
    def fetch(proxy):
        script = 'curl -sS -m 20 -w "%{http_code}" "$1"'
        url = f"{scheme}://{HIDDEN}/"
        return box.shield(script, url, flags=["--tunnel"], env={"HTTPS_PROXY": proxy}).ok()

    assert fetch(PROXY) == f"hello from {HIDDEN}\n200"
    for proxy, cause in [
        ("http://dev:wrong-pw@proxy.example.test:3128", "credentials"),
        ("http://proxy.example.test:9", "Connection refused"),
    ]:
        page = fetch(proxy)
        assert page.endswith("502") and "through the proxy" in page and cause in page
        assert "wrong-pw" not in page


def test_garbage_from_a_proxy_fails_that_connection_alone(box, peer):
    answers = [b"", b"\r\n\r\n", b"HTTP/1.1 2\r\n\r\n", b"x" * 100_000, b"\5\0\5\0\0\3\xff"]
    for port, answer in enumerate(answers, 7000):
        peer(lambda server, answer=answer: (server.recv(999), server.sendall(answer)), port)
        for scheme in ("http", "https", "socks5"):
            proxy = f"{scheme}://peer.example.test:{port}"
            assert box.shield(CURL, "http://github.com/", env={"ALL_PROXY": proxy}).status != 0
            assert proxy in box.audit(rule="network/unreachable")[-1]["reason"]


def test_socks_proxy(box, hosts, site):
    start_with_own_hosts(box, hosts, ["microsocks", "-u", "dev", "-P", PASSWORD], 1080)
    proxy = f"socks5://dev:{PASSWORD}@proxy.example.test"
    box.shield(CURL, f"https://{HIDDEN}/", env={"ALL_PROXY": proxy}).ok()
    wrong = {"ALL_PROXY": proxy.replace("dev", "other")}
    assert box.shield(CURL, f"https://{HIDDEN}/", env=wrong).status != 0
    assert "credentials" in wait_for_row(box, rule="network/unreachable")["reason"]


def test_proxy_behind_tls_is_verified(box, hosts, site, tinyproxy):
    key, certificate = site.ca.with_name("site.key"), site.ca.with_name("site.pem")
    listen = f"OPENSSL-LISTEN:3129,fork,reuseaddr,verify=0,cert={certificate},key={key}"
    hosts.spawn(["socat", listen, "TCP:127.0.0.1:3128"], stderr=subprocess.DEVNULL)
    wait_until(lambda: hosts.accepts(3129, LAN), "socat")
    data = os.urandom(3 << 20)
    (site.www / "big").write_bytes(data)
    proxy = f"https://dev:{PASSWORD}@proxy.example.test:3129"
    fetch = [CURL, "-o", "big", f"https://{HIDDEN}/big"]
    box.shield(*fetch, env={"HTTPS_PROXY": proxy}).ok()
    assert box.path("big").read_bytes() == data

    by_address = {"HTTPS_PROXY": proxy.replace("proxy.example.test", LAN)}
    assert box.shield(*fetch, env=by_address).status != 0
    assert "not trusted" in wait_for_row(box, rule="network/unreachable")["reason"]

    ca = box.env["SSL_CERT_FILE"]
    box.env = {name: value for name, value in box.env.items() if value != ca}
    fetch += ["--cacert", ca]
    assert box.shield(*fetch, env={"HTTPS_PROXY": proxy}).status != 0
    network_policy(box, extra_hosts=[HIDDEN], proxy=proxy, ca_file=ca)
    box.shield(*fetch).ok()


def test_netproxy_flag_warns_and_filters(box, hosts, site):
    network_policy(box, extra_hosts=[hosts.name("api.example.test"), hosts.name("b.example.test")])
    hosts.name("other.example.test")
    flags = ["--netproxy"]
    urls = ["https://api.example.test/", "http://api.example.test:8080", "http://b.example.test"]
    result = box.shield('echo "$HTTPS_PROXY"; ' + CURL, *urls, flags=flags)
    assert result.ok().splitlines() == ["http://127.0.0.1:9100"] + [
        f"hello from {name}.example.test" for name in ("api", "api", "b")
    ]
    assert "deprecated" in result.err
    assert "403" in box.refused(CURL, "https://other.example.test/", flags=flags).err
    page = box.shield("curl -s http://other.example.test/", flags=flags).ok()
    assert "agentjailctl allow host other.example.test" in page
    box.refused(CURL, "--noproxy", "*", f"http://{OTHER_PUBLIC}/", flags=flags)
    fronted = ["--connect-to", "::api.example.test:", "https://other.example.test/"]
    box.refused(CURL, *fronted, flags=flags)


def test_netproxy_chains_to_the_company_proxy(box, tinyproxy):
    box.env["HTTPS_PROXY"] = PROXY
    urls = [f"https://{HIDDEN}/", f"http://{HIDDEN}/"]
    assert box.shield(CURL, *urls, flags=["--netproxy"]).ok() == f"hello from {HIDDEN}\n" * 2


@pytest.mark.parametrize(
    "request_line", ["nonsense", "GET / HTTP/1.1", "CONNECT 127.1:80 HTTP/1.1"]
)
def test_netproxy_turns_malformed_requests_away(box, request_line):
    script = r'exec 3<>/dev/tcp/127.0.0.1/9100; printf "%s\r\n\r\n" "$1" >&3; cat <&3'
    assert box.shield(script, request_line, flags=["--netproxy"]).ok().startswith("HTTP/1.1 400")
    wait_for_row(box, verdict="deny", rule="network/malformed")


def test_netproxy_falls_back_to_port_filtering(box, hosts, site):
    network_policy(box, extra_hosts=[hosts.name("api.example.test")], host_ports=[9100])
    result = box.shield(CURL, "https://api.example.test/", flags=["--netproxy"])
    assert result.ok() and "port-based filtering" in result.err
    box.refused(CURL, "http://api.example.test:8080/", flags=["--netproxy"])
    box.refused(CURL, f"https://{hosts.name('other.example.test')}/", flags=["--netproxy"])
    wait_for_row(box, rule="network/port-filter")


def test_agentjail_netproxy_serves_until_it_is_stopped(box, hosts, site):
    box.write("own.yaml", f"network: {{extra_hosts: [{hosts.name('api.example.test')}]}}\n")
    proxy = box.spawn(["agentjail-netproxy", "--policy", "own.yaml"])
    assert "deprecated" in proxy.stderr.readline()
    assert "listening on 127.0.0.1:9100" in proxy.stderr.readline()
    through = [CURL, "-x", "127.0.0.1:9100"]
    box.sh(*through, "https://api.example.test/").ok()
    assert "403" in box.sh(*through, f"https://{hosts.name('other.example.test')}/").err
    for arguments, cause in [
        ([], "choose another with --addr"),
        (["--addr=0.0.0.0:9101"], "not a loopback address"),
        (["--addr"], "needs a value"),
    ]:
        refusal = box.run(["agentjail-netproxy", *arguments])
        assert refusal.status != 0 and cause in refusal.err and refusal.err.count("\n") == 1

    box.ctl("daemon", "restart").ok()
    wait_until(lambda: box.sh(*through, "https://api.example.test/").status == 0, "the proxy")
    proxy.terminate()
    assert proxy.wait() == 0
    wait_until(lambda: not hosts.accepts(9100, "127.0.0.1"), "the port to be freed")


def test_agentjail_netproxy_refuses_a_host_whose_requests_it_cannot_check(box, hosts, site):
    limited, free = hosts.name("api.example.test"), hosts.name("b.example.test")
    network_policy(box, extra_hosts=[limited, free], rules=[{"host": limited, "methods": ["PUT"]}])
    proxy = box.spawn(["agentjail-netproxy"])
    while "listening" not in (line := proxy.stderr.readline()):
        assert line
    through = [CURL, "-x", "127.0.0.1:9100"]
    for scheme in ("http", "https"):
        box.sh(*through, f"{scheme}://{free}/").ok()
        assert "403" in box.sh(*through, f"{scheme}://{limited}/").err
    wait_for_row(box, verdict="deny", rule="network/request")
