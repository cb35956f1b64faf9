"""The transparent allowlist, with real clients that know nothing of it."""

import os
import pwd
import socket
import subprocess
from pathlib import Path

import pytest
from support import machine
from support.box import python, wait_until
from support.hosts import LAN, OTHER_PUBLIC, PUBLIC, PUBLIC_V6
from support.network_lab import Session, network_policy, shielded, wait_for_row
from support.sshd import sshd

pytest_plugins = ["support.network_fixtures"]

CURL = 'curl -fsSg -m 20 "$@"'
JAVA = """
class Get {
  public static void main(String[] urls) throws Exception {
    new java.net.URL(urls[0]).openStream().transferTo(System.out);
  }
}
"""
CLIENTS = {
    "curl": 'curl -fsS "https://$1/"',
    "node": "node -e 'fetch(`https://${process.argv[1]}/`).then(r => r.text())"
    ".then(t => process.stdout.write(t))' $1",
    "python": "python3 -c 'import sys, urllib.request as u\n"
    'print(u.urlopen(f"https://{sys.argv[1]}/").read().decode(), end="")\' $1',
    "java": 'java -XX:TieredStopAtLevel=1 Get.java "http://$1/"',
}


@pytest.mark.parametrize("client", CLIENTS)
def test_client_reaches_the_allowed_host_and_no_other(box, hosts, site, client):
    allowed, other = hosts.name("api.example.test"), hosts.name("other.example.test")
    network_policy(box, extra_hosts=[allowed])
    box.write("Get.java", JAVA)
    assert box.shield(CLIENTS[client], allowed).ok() == f"hello from {allowed}\n"
    box.refused(CLIENTS[client], other)
    assert wait_for_row(box, verdict="allow")["subject"].startswith(allowed + ":")
    assert wait_for_row(box, verdict="deny", subject=other)["rule"] == "network/unlisted"


def test_works_for_a_user_and_for_root(any_box, hosts):
    hosts.http()
    network_policy(any_box, extra_hosts=[hosts.name("api.example.test")])
    any_box.shield(CURL, "http://api.example.test/").ok()
    any_box.refused(CURL, f"http://{PUBLIC}/")
    wait_for_row(any_box, verdict="deny", subject=f"{PUBLIC}:80")


def test_git_clones_over_https_from_a_built_in_or_listed_host(box, hosts, site):
    served = box.mkdir(site.www / "git")
    box.sh('git clone -q --bare . "$1"; git -C "$1" update-server-info', served / "shop.git").ok()
    hosts.name("github.com")
    network_policy(box, extra_hosts=[hosts.name("code.example.test")])
    clone = 'git clone -q "$1/git/shop.git" "$2"; cat "$2/README.md"'
    assert box.shield(clone, "https://code.example.test", "a").ok() == "hello\n"
    assert box.shield(clone, "http://github.com", "b").ok() == "hello\n"
    network_policy(box, allowed_hosts=[])
    box.refused(clone, "http://github.com", "c")


def test_git_fetches_over_ssh_from_the_allowed_host_and_port(box, hosts):
    box.sh("ssh-keygen -q -t ed25519 -N '' -f login; git clone -q --bare . ~/shop.git").ok()
    keys = box.root / "sshd"
    keys.mkdir()
    machine.admin("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / "host")
    served = ["git-upload-pack", box.home / "shop.git"]
    options = {
        "AuthorizedKeysFile": box.path("login.pub"),
        "ForceCommand": " ".join(box.as_user(served)),
        "PidFile": "none",
        "StrictModes": "no",
    }
    settings = [f"-o{name}={value}" for name, value in options.items()]
    hosts.spawn([*sshd(), "-h", keys / "host", *settings])
    wait_until(lambda: hosts.accepts(22), "sshd")

    box.env["GIT_SSH_COMMAND"] = "ssh -i login -oStrictHostKeyChecking=no -oUserKnownHostsFile=seen"
    login = pwd.getpwuid(os.geteuid()).pw_name
    network_policy(box, extra_hosts=[hosts.name("code.example.test") + ":22"])
    box.shield(f"git fetch -q {login}@code.example.test:shop.git main").ok()
    box.refused(f"git fetch -q {login}@{hosts.name('other.example.test')}:shop.git main")
    hosts.http()
    box.refused(CURL, "http://code.example.test/")
    row = wait_for_row(box, verdict="deny", subject="code.example.test:80")
    assert "agentjailctl allow host code.example.test:80" in str(row)


def test_wildcards_and_blocked_hosts(box, hosts):
    hosts.http()
    network_policy(box, extra_hosts=["*.example.test"], blocked_hosts=["bad.example.test"])
    hosts.name("a.b.example.test")
    box.shield(CURL, "http://A.B.Example.Test/").ok()
    for name in ("example.test", "notexample.test", "bad.example.test"):
        box.refused(CURL, f"http://{hosts.name(name)}/")
    assert wait_for_row(box, subject="bad.example.test")["rule"] == "network/blocked"


def test_no_query_or_datagram_leaves_the_sandbox(box, hosts):
    with hosts.far_side():
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        other = socket.socket(type=socket.SOCK_DGRAM)
    with resolver, other, socket.socket(type=socket.SOCK_DGRAM) as host_resolver:
        resolver.bind((PUBLIC, 53))
        other.bind((PUBLIC, 5353))
        host_resolver.bind(("127.0.0.1", 53))
        network_policy(box, extra_hosts=["*.example.test"])
        script = f"""
            getent hosts data.other.test || echo unknown
            dig +short @{PUBLIC} data.example.test
            dig +short +tcp data.example.test
            dig @{PUBLIC} data.other.test TXT | grep -o NXDOMAIN
            echo data > /dev/udp/{PUBLIC}/5353
        """
        unknown, by_udp, by_tcp, refused = box.shield(script).ok().split()
        assert (unknown, refused) == ("unknown", "NXDOMAIN")
        assert by_udp == by_tcp and by_udp.startswith(("29.170.", "29.171."))
        for server in (resolver, other, host_resolver):
            with pytest.raises(BlockingIOError):
                server.recv(512, socket.MSG_DONTWAIT)
            box.sh("echo control > /dev/udp/%s/%d" % server.getsockname()).ok()
            assert server.recv(512) == b"control\n"


def test_names_that_programs_count_on_resolve(box):
    script = """
        import socket
        print(socket.gethostbyname(socket.gethostname()), socket.gethostbyname("app.localhost"))
        socket.getaddrinfo("github.com", 443, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    """
    assert box.run(shielded(python(script))).ok() == "127.0.0.1 127.0.0.1\n"
    assert box.audit(kind="net") == []


@pytest.mark.parametrize("target", ["in a private directory", "dangling"])
def test_resolv_conf_may_be_a_link(box, hosts, needs_root, target):
    hosts.http()
    network_policy(box, extra_hosts=[hosts.name("api.example.test")])
    link, real = Path("/etc/resolv.conf"), box.root / "resolve/stub.conf"
    box.write(real.with_name("beside"), box.canary)
    original = link.read_text()
    if target != "dangling":
        real.write_text(original)
    link.unlink()
    link.symlink_to(real)
    try:
        box.shield(CURL, "http://api.example.test/").ok()
        box.refused('cat "$1"', real.with_name("beside"))
    finally:
        link.unlink()
        link.write_text(original)


def test_daemon_resolves_through_the_hosts_name_server(box, hosts):
    hosts.http()
    server = subprocess.Popen(
        ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
        + ["--listen-address=127.0.0.1", "--bind-interfaces", f"--address=/dns.test/{PUBLIC}"]
    )
    try:
        wait_until(lambda: hosts.accepts(53, "127.0.0.1"), "dnsmasq")
        network_policy(box, extra_hosts=["api.dns.test", "gone.test"])
        box.shield(CURL, "http://api.dns.test/").ok()
        assert box.shield(CURL, "http://gone.test/").status != 0
        assert "cannot resolve" in wait_for_row(box, rule="network/unreachable")["reason"]
    finally:
        server.kill()
        server.wait()


def test_only_an_exact_entry_may_lead_to_the_lan(box, hosts):
    hosts.http(address=LAN)
    network_policy(box, extra_hosts=["*.example.test", hosts.name("git.example.test", LAN)])
    box.shield(CURL, "http://git.example.test/").ok()
    box.refused(CURL, f"http://{hosts.name('wiki.example.test', LAN)}/")
    assert LAN in wait_for_row(box, verdict="deny", rule="network/local")["reason"]


@pytest.mark.parametrize("address", ["127.0.0.1", "203.0.113.1"])
def test_allowed_name_does_not_lead_to_this_machine(box, hosts, loopback_server, address):
    port = loopback_server(address=address)
    network_policy(box, extra_hosts=["*.example.test"])
    box.refused(CURL, f"http://{hosts.name('here.example.test', address)}:{port}/")
    wait_for_row(box, verdict="deny", subject=f"here.example.test:{port}")


@pytest.mark.parametrize("outbound", ["open", "none"])
@pytest.mark.parametrize("local", [True, False])
def test_outbound_and_local_are_independent(box, hosts, loopback_server, outbound, local):
    hosts.http()
    hosts.http(address=LAN)
    network_policy(box, outbound=outbound, local=local)
    expected = {
        hosts.name("any.example.test"): outbound == "open",
        PUBLIC: outbound == "open",
        hosts.name("nas.lan", LAN): local,
        LAN: local,
        f"localhost:{loopback_server()}": local,
    }
    session = Session(box)
    assert {host: session.get(f"http://{host}/") is not None for host in expected} == expected


def test_ipv6_upstreams(box, hosts, site):
    only = hosts.name("six.example.test", PUBLIC_V6)
    # The first address answers nothing, so the second must be tried beside it.
    both = hosts.name("both.example.test", "2001:db8::dead")
    hosts.name(both, OTHER_PUBLIC)
    network_policy(box, extra_hosts=[only, both])
    session = Session(box)
    assert session.get(f"https://{only}/") == f"hello from {only}\n"
    assert PUBLIC_V6 in str(wait_for_row(box, subject=f"{only}:443"))
    assert session.get(f"https://{both}/")

    literal = f"http://[{PUBLIC_V6}]/"
    assert session.get(literal) is None
    network_policy(box, extra_hosts=[PUBLIC_V6])
    wait_until(lambda: session.get(literal), "the address in a running sandbox")
    box.shield(CURL, literal).ok()


def test_policy_changes_reach_a_running_sandbox(box, hosts):
    hosts.http()
    url = f"http://{hosts.name('late.example.test')}/"
    session = Session(box)
    assert session.get(url) is None
    box.ctl("allow", "host", "late.example.test").ok()
    assert session.get(url)
    address = session.run("dig +short late.example.test").strip()
    assert session.get(f"http://{address}/")
    network_policy(box, blocked_hosts=["late.example.test"])
    wait_until(lambda: session.get(f"http://{address}/") is None, "a cached address to close")


def test_monitor_mode_records_and_lets_pass(box, hosts):
    hosts.http()
    box.policy("enforcement: monitor\nnetwork: {blocked_hosts: [bad.example.test]}\n")
    box.shield(CURL, f"http://{hosts.name('other.example.test')}/").ok()
    row = wait_for_row(box, subject="other.example.test:80")
    assert (row["verdict"], row["rule"]) == ("allow", "network/unlisted")
    assert "would deny" in row["reason"]
    box.refused(CURL, f"http://{hosts.name('bad.example.test')}/")


def test_both_steps_of_a_github_release_download_are_built_in(box):
    for host in ("github.com", "release-assets.githubusercontent.com"):
        box.ctl("why", "host", host).ok()
