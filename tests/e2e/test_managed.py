"""Managed policy: root's files in the run's private /etc, and a server of signed policies."""

import base64
import functools
import http.server
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from support.agents import stand_in
from support.box import wait_until
from support.control import FORCE_PUSH, PROJECT_POLICY, LiveSandbox, ctl_json, setting
from support.hosts import OTHER_PUBLIC, PUBLIC

ETC = Path("/etc/agentjail")
SERVER = "policy.example.test"


@pytest.fixture
def managed(needs_root):
    """Writes a managed file."""

    def write(text, name="managed.yaml"):
        (ETC / name).parent.mkdir(parents=True, exist_ok=True)
        (ETC / "draft").write_text(text)
        return (ETC / "draft").rename(ETC / name)

    yield write
    shutil.rmtree(ETC, ignore_errors=True)


def test_nothing_of_the_users_gets_around_required(box, managed):
    managed("sandbox: {required: true}")
    refusal = box.ctl("sandbox", "disable")
    assert refusal.status == 1 and "/etc/agentjail/managed.yaml:1" in refusal.err
    assert not box.path("~/.agentjail/policy.yaml").exists()
    box.policy("sandbox: {enabled: false, required: false}")
    box.write(PROJECT_POLICY, "sandbox: {enabled: false, required: false}")
    box.ctl("trust", "--yes").ok()
    read = ["--", "cat", box.path("~/.ssh/id_rsa")]
    assert box.canary in box.run(read[1:]).ok()
    for launch in (
        ["agentjail-shield"],
        ["agentjail", "run", "--no-sandbox"],
        ["agentjail-shield", "--policy=/dev/null", "--no-sandbox"],
        ["permish", "--full"],
    ):
        result = box.run(launch + read, env={"AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED": "1"})
        assert result.status != 0 and box.canary not in result.out, launch
    assert "does not stop a user who starts an agent without agentjail" in box.ctl("doctor").ok()


@pytest.mark.parametrize("name", ["managed.yml", "managed.d/a.yml", "managed.d/A.YAML"])
def test_each_spelling_of_the_extension_is_read(box, managed, name):
    managed("file: {read_write: []}", name)
    assert box.ctl("allow", "write", box.mkdir("~/out")).status == 1
    assert f"{name}:1) limits file.read_write to []" in box.ctl("why", "write", "~/out").err


def test_all_sources_combine_in_the_strictest_direction(box, managed, hosts):
    hosts.http()
    names = [hosts.name(f"{label}.example.test") for label in "abc"]
    box.write("~/payroll/open/list", box.canary)
    box.policy(
        "enforcement: monitor\nnetwork: {outbound: open}\nfile: {read_write: [~/payroll/open]}"
    )
    live = LiveSandbox(box)
    assert all(map(live.reaches, names)) and not live.hook_denies(FORCE_PUSH)

    managed(f"network: {{allowed_hosts: [{names[0]}, {names[1]}]}}\nfile: {{deny: [~/payroll]}}")
    managed(
        f"network: {{allowed_hosts: [{names[1]}, {names[2]}]}}\nenforcement: enforce",
        "managed.d/1.yaml",
    )
    wait_until(lambda: live.hook_denies(FORCE_PUSH), "the reload")
    assert list(map(live.reaches, names)) == [False, True, False]
    assert "overruled" in box.refused("cat ~/payroll/open/list").err
    assert box.ctl("allow", "host", names[0]).status == 1
    assert setting(box, "enforcement")["source"] == "/etc/agentjail/managed.d/1.yaml:2"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file, box: box.own(file),
        lambda file, box: box.own(file.parent),
        lambda file, box: file.chmod(0o666),
        lambda file, box: file.chmod(0o600),
        lambda file, box: file.parent.chmod(0o700),
        lambda file, box: file.write_text("sandbox: {requird: true}"),
    ],
    ids=["owner", "directory-owner", "writable", "unreadable", "closed-directory", "misspelt"],
)
def test_a_doubtful_file_fails_closed(box, managed, spoil):
    file = managed("network: {local: false}")
    box.shield("true").ok()
    spoil(file, box)
    for flags in ([], ["--no-sandbox"]):
        result = box.shield(
            "touch ran", flags=flags, env={"AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED": "1"}
        )
        assert result.status == 1 and "/etc/agentjail" in result.err
    assert not box.path("ran").exists()


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class PolicyServer:
    """Serves a directory over HTTPS on a test host, and signs as the manual says."""

    def __init__(self, directory, hosts):
        self.directory = directory
        hosts.name(SERVER)
        self.openssl("genpkey -algorithm ed25519 -out signing.pem")
        self.openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key"
            f" -out tls.pem -subj /CN={SERVER} -addext subjectAltName=DNS:{SERVER}"
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(directory / "tls.pem", directory / "tls.key")
        handler = functools.partial(QuietFiles, directory=directory)
        self.server = http.server.ThreadingHTTPServer((PUBLIC, 443), handler, False)
        self.server.socket.close()
        self.server.socket = context.wrap_socket(hosts.listen(443), server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def openssl(self, words):
        command = ["openssl", *words.split()]
        return subprocess.run(command, cwd=self.directory, check=True, capture_output=True).stdout

    def publish(self, text, key="signing.pem"):
        (self.directory / "policy.yaml").write_text(text)
        self.openssl(f"pkeyutl -sign -rawin -inkey {key} -in policy.yaml -out policy.yaml.sig")

    def section(self, host=SERVER, trusted=True, more=""):
        key = self.openssl("pkey -in signing.pem -pubout").decode().replace("\n", "\n    ")
        roots = f"  ca_file: {self.directory}/tls.pem\n" if trusted else ""
        return (
            f"policy_server:\n  url: https://{host}/policy.yaml\n  refresh_seconds: 1\n"
            f"  public_key: |\n    {key}\n{roots}{more}"
        )

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def server(needs_root, box, hosts):
    made = PolicyServer(box.mkdir(box.root / "server"), hosts)
    made.publish("commands: {extra_block: ['^make one']}\npolicy_server: {serial: 2}")
    yield made
    made.stop()


def wait_for_notice(box, text):
    wait_until(lambda: text in str(ctl_json(box, "policy", "show")["notices"]), text)


def test_a_signed_policy_is_fetched_refreshed_and_kept(box, managed, server):
    managed(server.section())
    live = LiveSandbox(box)
    assert live.hook_denies("make one") and not live.hook_denies("make two")
    server.publish("commands: {extra_block: ['^make two']}\npolicy_server: {serial: 3}")
    wait_until(lambda: live.hook_denies("make two"), "the refresh")
    assert len(box.audit(rule="policy/fetched")) == 2

    server.publish("policy_server: {serial: 2}")
    wait_for_notice(box, "serial is lower")
    server.openssl("genpkey -algorithm ed25519 -out other.pem")
    server.publish("policy_server: {serial: 4}", "other.pem")
    wait_for_notice(box, "signature does not match")
    server.publish("nonsense: true")
    wait_for_notice(box, "unknown key")
    server.stop()
    box.ctl("daemon", "restart").ok()
    assert live.hook_denies("make two") and LiveSandbox(box).hook_denies("make two")

    [copy] = box.path("~/.agentjail/managed").iterdir()
    copy.write_text(copy.read_text().replace("two", "ten"))
    result = box.shield("true")
    assert result.status == 1 and "no good copy" in result.err


def test_a_server_whose_certificate_is_wrong_gives_no_policy(box, managed, server, hosts):
    for section in (
        server.section(trusted=False),
        server.section(hosts.name("other.example.test")),
    ):
        managed(section)
        result = box.shield("true")
        assert result.status == 1 and "certificate verify failed" in result.err
    managed(server.section(trusted=False, more="  optional: true"))
    result = box.shield("true")
    assert result.status == 0 and "not applied" in result.err
    assert "certificate verify failed" in str(box.audit(rule="policy/fetch-failed"))


def test_an_ecdsa_signature(box, managed, server):
    server.openssl("genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out signing.pem")
    server.openssl("dgst -sha256 -sign signing.pem -out policy.yaml.sig policy.yaml")
    managed(server.section())
    assert setting(box, "commands.extra_block")["value"] == ["^make one"]


def test_an_rsa_signature_in_base64_through_a_proxy(box, managed, server, hosts):
    server.openssl("genpkey -algorithm rsa -out signing.pem")
    signature = server.openssl("dgst -sha256 -sign signing.pem policy.yaml")
    (server.directory / "policy.yaml.sig").write_bytes(base64.encodebytes(signature))
    settings = server.directory / "proxy.conf"
    settings.write_text(f"Listen {OTHER_PUBLIC}\nPort 3128\nBasicAuth me hunter2\n")
    hosts.spawn(["tinyproxy", "-d", "-c", settings], stdout=subprocess.DEVNULL)
    wait_until(lambda: hosts.accepts(3128, OTHER_PUBLIC), "the proxy")

    managed(server.section() + f"network: {{proxy: 'http://me:wrong@{OTHER_PUBLIC}:3128'}}")
    assert box.shield("true").status == 1
    managed(server.section() + f"network: {{proxy: 'http://me:hunter2@{OTHER_PUBLIC}:3128'}}")
    assert setting(box, "commands.extra_block")["value"] == ["^make one"]


@pytest.mark.parametrize("text", ["[features]\nhooks = false", "allow_managed_hooks_only = true"])
def test_requirements_that_switch_codexs_hooks_off_stop_its_launch(box, needs_root, text):
    stand_in(box, "codex", "echo ran")
    file = Path("/etc/codex/requirements.toml")
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    try:
        result = box.run(["agentjail", "codex"])
    finally:
        file.unlink()
    assert (result.status, result.out) == (1, "") and str(file) in result.err
