"""agentjailctl's questions: status, daemon, why, try and doctor."""

import json
import re

import pytest
from support import tiers
from support.box import is_alive, wait_until
from support.control import FORCE_PUSH, LiveSandbox, ctl_json


def test_status_lists_a_sandbox_while_it_lives(any_box):
    sandbox = any_box.start_shield("read -r line")
    status = any_box.status()
    assert is_alive(status["daemon"]["pid"])
    [live] = status["sandboxes"]
    assert (live["pid"], live["project"]) == (sandbox.pid, str(any_box.project))
    assert live["id"] in any_box.ctl("status").ok()
    sandbox.communicate("\n")
    wait_until(lambda: any_box.status()["sandboxes"] == [], "the sandbox to go")


def test_daemon_start_restart_and_stop(box):
    assert box.ctl("daemon", "status").status == 1
    first = ctl_json(box, "daemon", "start")["daemon"]["pid"]
    assert ctl_json(box, "daemon", "start")["daemon"]["pid"] == first
    live = LiveSandbox(box)

    second = ctl_json(box, "daemon", "restart")["daemon"]["pid"]
    assert second != first and box.status()["daemon"]["pid"] == second
    assert not live.hook_denies("ls")

    live.process.communicate("")
    assert box.ctl("daemon", "stop").ok() == "daemon stopped\n"
    assert not is_alive(second) and box.ctl("daemon", "status").status == 1
    assert "not running" in box.ctl("daemon", "stop").ok()
    assert not LiveSandbox(box).hook_denies("ls")
    assert ctl_json(box, "audit", "verify")["ok"]


def test_why_agrees_with_the_kernel(box):
    box.policy("file: {deny: [~/clients], read_only: [~/clients/acme], extra_deny: [vendor]}")
    paths = ["~/clients/plan", "~/clients/acme/plan", "vendor/lib.c", "~/notes", "main.c"]
    for path in paths:
        box.write(path, "text\n")
    box.link("key", "~/.ssh/id_rsa")
    verdicts = set()
    for path in [*paths, "key", "~/.agentjail/policy.yaml", ".git/config"]:
        for question, script in (("read", 'cat "$1"'), ("write", ': >> "$1"')):
            works = box.shield(script, box.path(path)).status == 0
            assert box.ctl("why", question, path).status == (0 if works else 1), (question, path)
            verdicts.add(works)
    assert verdicts == {True, False}
    assert ctl_json(box, "why", "read", "~/clients/plan")["source"] == "~/.agentjail/policy.yaml:1"


@pytest.mark.parametrize("host", ["container", "ubuntu-abi4", "no-landlock"])
def test_why_answers_for_the_tier_that_a_launch_gets(box, host):
    box.mkdir("~/.cache")
    box.link("~/.ssh/public", box.write("~/notes", "text\n"))
    box.ctl("daemon", "start").ok()  # Where it could have the full tier.
    on_full = ctl_json(box, "why", "write", "~/.cache/new")
    tiers.move_to(box, host)
    tier = tiers.HOSTS[host].tier
    for question, path, script in (
        ("write", "~/.cache/new", ': >> "$1"'),
        ("read", "~/.ssh/public", 'cat "$1"'),
    ):
        answer = ctl_json(box, "why", question, path)
        assert answer["allowed"] == (box.shield(script, box.path(path)).status == 0), answer
        assert f"the {tier} tier" in answer["notices"][-1]
        assert ctl_json(box, "try", f"--{question}", path) == answer
    differs = ctl_json(box, "why", "write", "~/.cache/new")["allowed"] != on_full["allowed"]
    assert differs == (tier == "landlock")
    assert re.search(rf"tier: +{tier} ", box.shield("true", flags=["--profile-print"]).err)


def test_the_remedy_that_why_prints_works(box):
    notes = box.write("~/my notes/it's.txt", "text\n")
    for question in (("write", notes), ("host", "db.example.test"), ("host", "localhost:5432")):
        answer = ctl_json(box, "why", *question)
        assert not answer["allowed"] and answer["remedy"] in box.ctl("why", *question).out
        box.sh(answer["remedy"]).ok()
        box.ctl("why", *question).ok()
    box.shield('echo more >> "$1"', notes).ok()
    box.ctl("why", "host", "https://DB.example.test/path").ok()


def test_why_host_knows_whose_provider_it_is(box):
    box.ctl("why", "host", "api.anthropic.com", "--agent", "claude").ok()
    result = box.ctl("why", "host", "api.anthropic.com")
    assert result.status == 1 and "--agent claude" in result.err


def test_why_run_fails_on_a_denial_and_try_does_not(box):
    box.ctl("why", "run", "git status").ok()
    denied = box.ctl("why", "run", FORCE_PUSH)
    assert denied.status == 1 and "command_policy/no-git-push-force" in denied.out
    assert box.ctl("why", "run", *FORCE_PUSH.split()).out == denied.out
    for words in ([FORCE_PUSH], FORCE_PUSH.split(), ["--", *FORCE_PUSH.split()]):
        assert box.ctl("try", *words).ok() == denied.out
    for command in ("ls", f"[ -d .git ] && {FORCE_PUSH} && [ a, b ]", "status"):
        assert ctl_json(box, "why", "run", command)["subject"] == command
    assert box.ctl("try", "--read", "~/.ssh/id_rsa").ok().startswith("deny")
    assert box.ctl("try", "--write", "README.md").ok().startswith("allow")
    lines = box.ctl("try", "--json", input=f"\ufefftouch made\r\n\r\n{FORCE_PUSH}").ok()
    assert [json.loads(line)["verdict"] for line in lines.splitlines()] == ["allow", "deny"]
    assert not box.path("made").exists()


def test_doctor_shows_each_network_setting_and_its_source(box):
    box.policy("network:\n  local: true\n  tunnel_mitm: true\n  capture_gateway: true\n")
    env = {
        "AGENTJAIL_NETWORK_TUNNEL_MITM": "false",
        "AGENTJAIL_NETWORK_CAPTURE_GATEWAY": "true",
        "HTTPS_PROXY": "http://me:hunter2@proxy.example.test:3128",
    }
    report = ctl_json(box, "doctor", "--no-provider-gateway", env=env)
    assert report["ok"] and report["tier"] == "full", report["checks"]
    shown = {key: (each["value"], each["source"]) for key, each in report["network"].items()}
    assert shown["network.capture_gateway"] == (False, "--no-provider-gateway")
    assert shown["network.tunnel_mitm"] == (False, "AGENTJAIL_NETWORK_TUNNEL_MITM")
    assert shown["network.local"] == (True, "~/.agentjail/policy.yaml:2")
    assert shown["network.outbound"] == ("allowlist", "built-in")
    assert shown["network.proxy"] == ("http://proxy.example.test:3128", "HTTPS_PROXY")
    text = box.ctl("doctor", env=env).ok()
    assert all(key in text for key in shown) and "hunter2" not in text
    assert box.audit(kind="launch", subject="true")

    env = {"HTTP_PROXY": "http://plain.example.test:1", "ALL_PROXY": "http://all.example.test:1"}
    assert ctl_json(box, "doctor", env=env)["network"]["network.proxy"]["source"] == "ALL_PROXY"


def test_doctor_fails_on_a_broken_policy(box):
    box.policy("network:\n  locl: true\n")
    result = box.ctl("doctor")
    assert result.status == 1 and "policy.yaml:2:3" in result.out


@pytest.mark.parametrize(
    "args", ["nonsense", "why", "why read", "why run", "audit --since soon", "policy add mine.rego"]
)
def test_bad_usage_gets_one_line_and_status_2(box, args):
    result = box.ctl(*args.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_inside_a_sandbox_it_says_to_run_outside(box):
    result = box.shield("agentjailctl allow host a.example.test")
    assert result.status == 1
    assert "outside it: agentjailctl allow host a.example.test" in result.err
    assert box.ctl("why", "host", "a.example.test").status == 1


def test_why_and_audit_show_what_an_allowed_host_can_still_meet(box, hosts):
    name = hosts.name("api.example.test")
    box.policy(f"network: {{extra_hosts: [{name}], rules: [{{host: {name}, methods: [GET]}}]}}")
    answer = box.ctl("why", "host", name)
    assert "network.rules limits" in answer.ok() + answer.err
    box.policy(f"network: {{extra_hosts: [{name}]}}")
    assert box.shield(f"curl -s {name}:81").status != 0
    wait_until(lambda: f"cannot reach {name}:81" in box.ctl("audit", "--kind", "net").ok())
