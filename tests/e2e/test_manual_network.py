"""What the manual says of capture, hosts and registries, where no other file runs it."""

import json
import shutil

import pytest
from support.agents import stand_in
from support.box import python, wait_until
from support.control import ctl_json
from support.hosts import PUBLIC
from support.sshd import sshd
from support.web import TOKEN, recorded, shielded

pytest_plugins = ["support.web"]

ISSUER = "curl -fsS -v https://shop.test/ 2>&1 | grep -i issuer:"


@pytest.mark.parametrize(
    "network, flags, decrypted",
    [
        ("", ["--require-tunnel"], True),
        ("", ["--tunnel", "--no-mitm"], False),
        ("tunnel_mitm: false", ["--tunnel"], False),
        ("tunnel_mitm: false", ["--tunnel", "--mitm"], True),
    ],
)
def test_the_tunnels_switches(box, web, network, flags, decrypted):
    web.policy(box, network)
    issuer = box.shield(f"curl -fsS http://shop.test/plain; {ISSUER}", flags=flags).ok()
    assert ("Company CA" not in issuer) == decrypted
    assert recorded(box, subject="GET shop.test/plain")["response_body"] == "hello"


def test_no_netproxy_overrides_the_policy(box):
    box.policy("network: {netproxy: true}")
    assert "9100" in box.shield("echo $HTTPS_PROXY").ok()
    assert box.shield("echo $HTTPS_PROXY", flags=["--no-netproxy"]).ok() == "\n"


def test_a_row_has_the_details_that_the_manual_lists(box, web):
    web.policy(box)
    script = """
        yes word | head -c 100000 >large; head -c 100 /dev/zero >binary
        curl -fsS --data-binary @large 'https://shop.test/large?a=b'
        curl -fsS --data-binary @binary https://shop.test/binary
        curl -fsS --http2 -w '%{http_version}' http://shop.test/upgrade
    """
    assert box.shield(script, flags=["--tunnel"]).ok() == "hello" * 3 + "1.1"
    large = recorded(box, subject="POST shop.test/large")
    details = large["details"]
    assert (details["request_bytes"], details["response_bytes"]) == (100000, 5)
    assert (details["query"], details["scheme"]) == ("?a=b", "https")
    assert "Content-Length: 5" in details["response_headers"]
    assert details["request_capture"] == f"cut after {len(large['request_body'])} bytes"
    assert "binary" in recorded(box, subject="POST shop.test/binary")["details"]["request_capture"]


def test_each_variable_and_file_leads_to_the_tunnels_authority(box, web):
    web.policy(box)
    script = """
        for bundle in "$REQUESTS_CA_BUNDLE" "$PIP_CERT" "$GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" \
            "$GIT_SSL_CAINFO" /dev/agentjail/ca-bundle.pem; do
          curl -fsS --cacert "${bundle:?}" --capath /nowhere https://shop.test/
        done
    """
    assert box.shield(script, flags=["--tunnel"]).ok() == "hello" * 5
    if shutil.which("keytool"):
        listing = "keytool -list -v -keystore /dev/agentjail/cacerts -storepass changeit"
        owners = box.shield(f"{listing} | grep ^Owner:", flags=["--tunnel"]).ok()
        assert "agentjail" in owners


@pytest.mark.parametrize(
    "file, text",
    [
        ("~/.gitconfig", "[http]\nsslCAInfo = {ca}\n"),
        ("~/.config/pip/pip.conf", "[global]\ncert = {ca}\n"),
        ("~/.cargo/config.toml", '[http]\ncainfo = "{ca}"\n'),
        ("SSL_CERT_DIR", ""),
    ],
)
def test_a_company_ca_is_found_where_each_tool_has_it(box, web, file, text):
    box.policy("network: {extra_hosts: [shop.test]}")
    ca = box.write("~/certs/company.pem", web.ca.read_text())
    box.sh("openssl rehash ~/certs").ok()
    if text:
        box.write(file, text.format(ca=ca))
    env = {} if text else {file: str(ca.parent)}
    assert box.shield("curl -fsS https://shop.test/", flags=["--tunnel"], env=env).ok() == "hello"


def test_the_gateway_keeps_the_base_url_and_turns_a_websocket_back(box, web):
    web.policy(box)
    script = """
        echo $AGENTJAIL_ORIGINAL_ANTHROPIC_BASE_URL
        curl -s -o /dev/null -w '%{http_code}' -H 'Connection: Upgrade' -H 'Upgrade: websocket' \
          $ANTHROPIC_BASE_URL/responses
    """
    stand_in(box, "claude", script)
    result = box.run(["agentjail", "claude"], env={"ANTHROPIC_BASE_URL": "https://shop.test/v1"})
    assert result.ok() == "https://shop.test/v1\n426" and web.requests() == []


USAGE = {
    "anthropic": (
        {"usage": {"cache_read_input_tokens": 3, "cache_creation_input_tokens": 4}},
        {"cache_read_tokens": 3, "cache_write_tokens": 4},
    ),
    "responses": (
        {"usage": {"output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 5}}},
        {"reasoning_tokens": 5},
    ),
    "chat": (
        {"usage": {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 5}}},
        {"reasoning_tokens": 5},
    ),
    "gemini": (
        {"usageMetadata": {"thoughtsTokenCount": 5, "cachedContentTokenCount": 3}},
        {"reasoning_tokens": 5, "cache_read_tokens": 3},
    ),
}


def test_cache_and_reasoning_tokens_are_recorded_for_each_api(box):
    for name, (reply, _) in USAGE.items():
        box.write(f"{name}.json", json.dumps(reply))
    server = box.spawn(["python3", "-um", "http.server", "-b", "127.0.0.1", "0"])
    port = server.stdout.readline().split()[5]
    stand_in(box, "claude", 'for file in *.json; do curl -fsS "$ANTHROPIC_BASE_URL/$file"; done')
    box.run(["agentjail", "claude"], env={"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}"}).ok()
    for name, (_, figures) in USAGE.items():
        row = recorded(box, subject=f"GET 127.0.0.1:{port}/{name}.json")
        assert row["details"].items() >= figures.items(), name


def test_a_binding_puts_its_secret_only_in_the_header_that_it_names(box, web):
    binding = {
        "env_var": "SHOP_TOKEN",
        "allowed_hosts": ["shop.test"],
        "injection": {"header": "X-Key", "scheme": "Bearer"},
    }
    web.policy(box, rest="credentials: " + json.dumps({"bindings": [binding]}))
    script = 'curl -fsS -H "X-Key: $SHOP_TOKEN" -H "X-Other: $SHOP_TOKEN" https://shop.test/'
    box.shield(script, env={"SHOP_TOKEN": TOKEN}).ok()
    headers = web.requests()[0]["headers"]
    assert headers["x-key"] == f"Bearer {TOKEN}" and TOKEN not in headers["x-other"]


URL = f"https://dev:{TOKEN}@shop.test/simple"
SETTINGS = {
    "~/.config/uv/uv.toml": f'index-url = "{URL}"\n',
    "~/.config/go/env": f"GOPROXY={URL}\n",
    "UV_INDEX": URL,
    "GOPROXY": URL,
}


@pytest.mark.parametrize("place", SETTINGS)
def test_a_registrys_login_is_a_placeholder_inside_that_works_for_downloads(box, web, place):
    web.policy(box)
    env = {place: URL} if place.isupper() else {}
    if not env:
        box.write(place, SETTINGS[place])
    show = f"echo ${place}" if env else f"cat {place}"
    script = (
        f"""url=$({show} | grep -o 'https://[^"]*'); echo $url; curl -fsS $url/cart/ -o/dev/null"""
    )
    assert TOKEN not in box.shield(script, env=env).ok()


def test_yarns_token_is_a_placeholder_inside_that_works_for_downloads(box, web):
    web.policy(box)
    box.write("~/.yarnrc.yml", f"npmRegistryServer: https://shop.test\nnpmAuthToken: {TOKEN}\n")
    script = """
        import os, re, urllib.request as web
        text = open(os.path.expanduser("~/.yarnrc.yml")).read()
        token = re.search(r'npmAuthToken"?: "?([^"\\s]+)', text)[1]
        web.urlopen(web.Request("https://shop.test/", None, {"Authorization": "Bearer " + token}))
        print(text)
    """
    assert TOKEN not in shielded(box, python(script)).ok()
    assert web.requests()[0]["headers"]["authorization"] == f"Bearer {TOKEN}"


def test_the_rules_of_hosts_have_their_documented_names(box):
    def rule(host):
        return ctl_json(box, "why", "host", host)["rule"]

    assert rule("github.com") == "network/allowlist"
    assert rule("169.254.1.1") == "network/link-local"  # `why` connects to nothing.
    for value in ("open", "none"):
        box.policy(f"network: {{outbound: {value}}}")
        assert rule("a.example.test") == "network/outbound"


@pytest.mark.slow
def test_past_the_limit_of_names_a_look_up_fails_and_known_names_go_on(box):
    box.policy('network: {extra_hosts: ["*.example.test"]}')
    script = """
        import itertools, socket
        for count in itertools.count():
            try:
                socket.gethostbyname(f"n{count}.example.test")
            except socket.gaierror as error:
                print(count, error.errno == socket.EAI_AGAIN)
                break
        socket.gethostbyname("n0.example.test")
    """
    assert shielded(box, python(script)).ok() == "16384 True\n"


def test_ssh_picks_a_key_of_the_agent_by_either_half(box, web, hosts, needs_root):
    """The server's log tells, since the test's user has no shell."""
    box.sh("cd ~/.ssh; for key in work host; do ssh-keygen -qt ed25519 -N '' -f $key; done").ok()
    keys, log = box.path("~/.ssh"), box.root / "sshd.log"
    settings = [f"ListenAddress={PUBLIC}", f"AuthorizedKeysFile={keys}/work.pub", "PidFile=none"]
    options = [f"-o{setting}" for setting in [*settings, "StrictModes=no"]]
    with open(log, "w") as file:
        hosts.spawn([*sshd(), "-h", keys / "host", *options], stderr=file)
    socket = box.mkdir("~/run") / "agent"
    box.spawn(["ssh-agent", "-Da", socket])
    wait_until(lambda: socket.exists() and hosts.accepts(22), "ssh's servers")
    box.env["SSH_AUTH_SOCK"] = str(socket)
    box.sh("ssh-add ~/.ssh/work").ok()
    web.policy(box, rest="credentials: {ssh_agent: true}")

    common = "IdentitiesOnly yes\nBatchMode yes\nStrictHostKeyChecking no\n"
    ways = [(f"IdentityFile {keys}/work", ""), (f"IdentityFile {keys}/work.pub", "")]
    for count, (line, flag) in enumerate([*ways, ("", "-i ~/.ssh/work.pub")], 1):
        box.write(keys / "config", common + line)
        result = box.shield(f"ssh -F ~/.ssh/config {flag} shop.test true")
        assert log.read_text().count("Accepted publickey") == count, result
