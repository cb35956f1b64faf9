"""`policy suggest` and `policy check --replay`, on what real sandboxes left in the audit log."""

import json

import pytest
from support.box import wait_until
from support.hosts import LAN


def hook(box, tool, event="PreToolUse", **arguments):
    call = {"hook_event_name": event, "cwd": str(box.project), "tool_name": tool}
    call |= {"error": arguments.pop("error", ""), "tool_input": arguments}
    return box.shield("agentjail-hook", input=json.dumps(call)).out


def fetch(box, host):
    return box.shield('curl -sf -m 20 "http://$1/"', host).status == 0


def replay(box, text, *flags):
    draft = box.write(box.root / "draft.yaml", text)
    result = json.loads(box.ctl("policy", "check", "--replay", draft, "--json", *flags).ok())
    return {(row["subject"], row["was"], row["verdict"]) for row in result["changes"]}


def test_running_the_suggestions_lifts_the_refusals_and_opens_no_secret(box, hosts):
    hosts.http()
    wanted = hosts.name("wanted.example.test")
    assert not fetch(box, wanted)
    notes = box.mkdir("~/it's $(my) notes")
    script = 'echo new > "$1/today.md"'
    failure = box.shield(script, notes)
    assert failure.status != 0
    hook(box, "Write", file_path=str(notes / "today.md"))
    hook(box, "Write", file_path=str(notes / "tomorrow.md"))
    report = box.write("~/report.txt", "")
    error = box.shield('echo x > "$1"', report).err
    hook(box, "Bash", "PostToolUseFailure", command="make report", error=error)
    for path in ("~/.ssh/id_rsa", "~/.bashrc", ".git/hooks/pre-commit", "~/a\ntouch pwned"):
        hook(box, "Write", file_path=str(box.path(path)))
    hook(box, "Bash", command="git push --force origin main")
    wait_until(lambda: box.audit(kind="net", verdict="deny"))

    found = json.loads(box.ctl("policy", "suggest", "--json").ok())
    assert [(grant["kind"], grant["value"]) for grant in found["grants"]] == [
        ("write", str(notes)),
        ("write", str(report)),
        ("host", wanted),
    ]
    assert len(found["withheld"]) == 4 and found["by_rules"] == 1

    box.sh("agentjailctl policy suggest | sh -e").ok()
    assert not box.path("pwned").exists()
    box.shield(script, notes).ok()
    assert fetch(box, wanted)
    box.refused("cat ~/.ssh/id_rsa")
    assert json.loads(box.ctl("policy", "suggest", "--json").ok())["grants"] == []


def test_evidence_can_be_of_one_session(box, hosts):
    for name in ("one", "two"):
        box.shield(f"getent hosts {name}.example.test", flags=[f"--session={name}"])
    wait_until(lambda: len({row["subject"] for row in box.audit(kind="net")}) == 2)
    suggested = box.ctl("policy", "suggest", "--session", "one").ok()
    assert "one.example.test" in suggested and "two" not in suggested
    assert "named three" in box.ctl("policy", "suggest", "--session", "three").err


def test_monitor_mode_is_evidence_too(box, hosts):
    hosts.http()
    box.policy("enforcement: monitor\n")
    assert fetch(box, hosts.name("seen.example.test"))
    wait_until(lambda: box.audit(kind="net"))
    assert box.ctl("policy", "suggest").ok().startswith("agentjailctl allow host seen.example.test")


def test_replay_shows_only_what_the_draft_would_decide_differently(box, hosts):
    hosts.http()
    current = "network:\n  extra_hosts: [old.example.test, '*.lan.test']\n"
    box.policy(current)
    assert fetch(box, hosts.name("old.example.test"))
    assert not fetch(box, hosts.name("new.example.test"))
    assert not fetch(box, hosts.name("nas.lan.test", LAN))  # For its address, not its name.
    notes = str(box.write("~/notes", ""))
    hook(box, "Write", file_path=notes)
    hook(box, "Read", file_path="README.md")
    hook(box, "Bash", command="terraform plan")
    hook(box, "Bash", command="git push --force origin main")
    hook(box, "WebFetch", url="https://news.example.test/a")
    hook(box, "mcp__tickets__list")
    rows = len(box.audit(kind="hook"))

    assert replay(box, current) == set()
    draft = (
        "\ufeffnetwork:\r\n  extra_hosts: [new.example.test, nas.lan.test]\r\n"
        "file: {read_write: [~/notes], deny: ['**/README.md']}\r\n"
        "commands: {extra_block: [terraform]}\r\nweb: {blocked: [news.example.test]}\r\n"
        "mcp: {allowed: [tickets]}\r\n"
    )
    assert replay(box, draft) == {
        ("old.example.test:80", "allow", "deny"),
        ("new.example.test", "deny", "allow"),
        ("nas.lan.test:80", "deny", "allow"),
        (notes, "deny", "allow"),
        (str(box.path("README.md")), "allow", "deny"),
        ("terraform plan", "allow", "deny"),
        ("https://news.example.test/a", "allow", "deny"),
        ("mcp__tickets__list", "ask", "allow"),
    }
    assert replay(box, draft, "--since", "2999-01-01") == set()
    assert "8 of 9 recorded" in box.ctl("policy", "check", "--replay", box.root / "draft.yaml").ok()
    assert len(box.audit(kind="hook")) == rows and box.read("~/.agentjail/policy.yaml") == current


@pytest.mark.parametrize("text, says", [(None, "draft.yaml"), ("netwrok: {}\n", "draft.yaml:1:1")])
def test_a_missing_or_wrong_draft_is_an_error(box, text, says):
    if text:
        box.write("draft.yaml", text)
    result = box.ctl("policy", "check", "--replay", "draft.yaml")
    assert result.status == 1 and says in result.err
    assert box.status()["policy"]["errors"] == []
