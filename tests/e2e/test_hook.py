"""agentjail-hook as agents call it. payloads/ was captured from the real ones."""

import json
import os
import signal
from pathlib import Path

import pytest
from support.agents import stand_in
from support.daemon import kill_both

FORCE_PUSH = "git push --force origin main"


def payload(box, tool="Bash", **arguments):
    event = {"hook_event_name": "PreToolUse", "cwd": str(box.project), "tool_name": tool}
    return json.dumps(event | {"tool_input": arguments, "a_future_field": [1]})


def verdict(status, out):
    if not out:
        assert status == 0
        return "allow"
    decision = json.loads(out)["hookSpecificOutput"]["permissionDecision"]
    assert status == (2 if decision == "deny" else 0)
    return "approve" if decision == "allow" else decision


def judge(box, command, *options):
    result = box.run(["agentjail-hook", *options], payload(box, command=command))
    return verdict(result.status, result.out)


@pytest.mark.parametrize("dialect", ["claude", "codex", "copilot", "copilot-pascal", "gemini"])
def test_every_captured_event_is_understood(box, dialect):
    text = (Path(__file__).parent / "payloads" / f"{dialect}.jsonl").read_text()
    events = [json.loads(line) for line in text.replace("/home/dev", str(box.home)).splitlines()]
    box.policy("mcp:\n  blocked: [demo]\n")
    judged = 0
    for event in events:
        before = event["name"].lower().startswith(("pretool", "beforetool"))
        hook = ["agentjail-hook", "--agent", dialect.partition("-")[0]]
        result = box.run(hook, json.dumps(event["payload"]))
        if before and "demo" in event["name"]:
            assert result.status == 2 and "mcp_policy/blocked" in result.out, event["name"]
        else:
            assert (result.status, result.out, result.err) == (0, "", ""), event["name"]
        judged += before
    assert len(box.audit(kind="hook")) == judged


def test_each_verdict_in_each_dialect(box):
    assert [judge(box, c) for c in ("ls", "git push", FORCE_PUSH)] == ["allow", "ask", "deny"]
    assert judge(box, "permish --write -- make") == "approve"
    assert judge(box, "permish --write -- make", "--agent=codex") == "allow"
    assert judge(box, "git push", "--agent=codex") == "deny"
    for command, expected in (("ls", "allow"), ("git push", "ask"), (FORCE_PUSH, "deny")):
        event = {"hook_event_name": "beforeShellExecution", "command": command}
        answer = box.run(["agentjail-hook", "--agent", "cursor"], json.dumps(event)).ok()
        assert json.loads(answer)["permission"] == expected


def test_every_path_of_a_patch_is_judged(box):
    patch = (
        "*** Begin Patch\n*** Add File: a\n+a\n*** Update File: b\n*** Move to: ../.ssh/config\n"
    )
    result = box.run(
        ["agentjail-hook", "--agent=codex"], payload(box, "apply_patch", command=patch)
    )
    assert result.status == 2 and "sensitive_credential" in result.err


def test_fifty_calls_at_once_start_one_daemon_and_get_their_own_answers(box):
    cases = [("ls", "allow"), ("git push", "ask"), (FORCE_PUSH, "deny")]
    calls = [(f"{cases[n % 3][0]} # {n}", cases[n % 3][1]) for n in range(50)]
    hooks = [box.spawn(["agentjail-hook"]) for _ in calls]
    for hook, (command, _) in zip(hooks, calls):
        hook.stdin.write(payload(box, command=command))
        hook.stdin.close()
    assert [verdict(hook.wait(60), hook.stdout.read()) for hook in hooks] == [v for _, v in calls]
    assert sorted((row["subject"], row["verdict"]) for row in box.audit(kind="hook")) == sorted(
        calls
    )


def test_fifty_calls_at_once_in_a_sandbox(box):
    for n in range(50):
        box.write(f"{n}.in", payload(box, command=FORCE_PUSH if n % 2 else "ls"))
    box.shield("for n in {0..49}; do agentjail-hook <$n.in >$n.out || : & done; wait").ok()
    assert ["no-git-push-force" in box.read(f"{n}.out") for n in range(50)] == [False, True] * 25
    assert len(box.audit(kind="hook", session=box.audit(kind="launch")[0]["session"])) == 50


BAD_PAYLOADS = {
    "empty": "",
    "not valid JSON": '{"tool_name": ',
    "not a JSON object": "[]",
    "names no tool": "{}",
    "no string 'command'": '{"tool_name": "Bash", "tool_input": {"command": 7}}',
    "NUL": '{"tool_name": "Read", "tool_input": {"file_path": "a\\u0000b"}}',
    "nested deeper": "[" * 100000,
    "call is larger": json.dumps({"tool_name": "Bash", "tool_input": {"command": "a" * 3000000}}),
    "payload is larger": " " * (33 << 20),
}


def test_a_bad_payload_is_denied_with_its_cause(box):
    for cause, text in BAD_PAYLOADS.items():
        with box.write("payload", text).open() as file:
            result = box.run(["agentjail-hook"], stdin=file)
        assert verdict(result.status, result.out) == "deny"
        assert cause in result.err and result.err.count("\n") == 1
    assert judge(box, "ls", "--agent=robo") == judge(box, "ls", "--sock") == "deny"


def test_odd_but_honest_payloads_are_judged(box):
    large = payload(box, "Write", file_path="large.txt", content="line\n" * 2000000)
    assert box.run(["agentjail-hook"], large).ok() == ""
    for command, expected in (("echo @", "allow"), (FORCE_PUSH + " # @", "deny")):
        text = payload(box, command=command).encode().replace(b"@", b"\xff\\ud83d")
        with box.write("payload", b"\xef\xbb\xbf" + text + b"\r\n").open() as file:
            result = box.run(["agentjail-hook"], stdin=file)
        assert verdict(result.status, result.out) == expected and "could not" not in result.err


def test_a_hung_daemon_or_endless_input_is_denied_in_time(box):
    assert judge(box, "ls") == "allow"
    daemon = box.status()["daemon"]["pid"]
    endless = box.spawn(["agentjail-hook"])
    os.kill(daemon, signal.SIGSTOP)
    try:
        assert judge(box, "ls") == "deny"
    finally:
        os.kill(daemon, signal.SIGCONT)
    assert verdict(endless.wait(30), endless.stdout.read()) == "deny"


def test_a_broken_policy_is_named(box):
    box.policy("netwrk: {}\n")
    result = box.run(["agentjail-hook"], payload(box, command="ls"))
    assert result.status == 2 and "policy.yaml:1:1" in result.err


@pytest.mark.parametrize(
    "mode, expected", [("deny", "deny deny"), ("degraded", "allow deny"), ("allow", "allow allow")]
)
def test_daemon_unreachable_is_honoured(box, mode, expected):
    commands = ("ls", "rm -r ~/.agentjail")
    box.policy(f"daemon_unreachable: {mode}\n")
    stand_in(box, "claude", 'cat "$2"')
    pin = json.loads(box.run(["agentjail", "claude"]).ok())["hooks"]["PreToolUse"][0]["hooks"][0]
    assert [judge(box, command, *pin["args"]) for command in commands] == expected.split()

    # Outside a sandbox: a copy of the hook that has no daemon beside it to start.
    assert judge(box, "ls") == "allow"
    box.ctl("daemon", "stop").ok()
    box.sh('mkdir ~/alone; cp "$1" ~/alone', box.programs / "agentjail-hook").ok()
    box.env["PATH"] = f"{box.home}/alone"
    assert [judge(box, command) for command in commands] == expected.split()


def test_monitor_mode_records_and_lets_pass(box):
    box.policy("enforcement: monitor\n")
    assert judge(box, FORCE_PUSH) == judge(box, "git push", "--agent=codex") == "allow"
    rows = box.audit(kind="hook", verdict="allow")
    assert [row["details"]["monitor"] for row in rows] == ["deny", "ask"]
    assert rows[0]["rule"] == "command_policy/no-git-push-force"


@pytest.mark.parametrize(
    "tool, arguments, expected",
    [
        ("PowerShell", {"command": FORCE_PUSH}, "deny"),
        ("Monitor", {"command": FORCE_PUSH}, "deny"),
        ("Monitor", {"ws": {"url": "wss://blocked.test/feed"}}, "deny"),
        ("Monitor", {"ws": {"url": "wss://other.test/feed", "protocols": ["v1"]}}, "allow"),
        ("Artifact", {"file_path": "~/.ssh/id_rsa"}, "deny"),
        ("Artifact", {"action": "upload_asset", "file_paths": ["a", "~/.ssh/id_rsa"]}, "deny"),
        ("Artifact", {"action": "read_asset", "out_dir": "~/.ssh"}, "deny"),
        ("Artifact", {"file_path": "README.md"}, "allow"),
        ("Artifact", {"action": "list"}, "allow"),
        ("Projects", {"method": "project_write", "local_path": "~/.ssh/id_rsa"}, "deny"),
        ("SendUserFile", {"files": ["~/.ssh/id_rsa"]}, "deny"),
        ("Workflow", {"scriptPath": "~/.ssh/id_rsa"}, "deny"),
        ("ReadMcpResourceTool", {"server": "demo", "uri": "demo://a"}, "deny"),
    ],
)
def test_claudes_other_tools_are_judged_by_what_they_touch(box, tool, arguments, expected):
    box.policy("mcp:\n  blocked: [demo]\nweb:\n  blocked: [blocked.test]\n")
    result = box.run(["agentjail-hook"], payload(box, tool, **arguments))
    assert verdict(result.status, result.out) == expected
    assert len(box.audit(kind="hook", verdict=expected)) == 1


def test_the_status_line_cannot_be_faked_by_a_variable(box):
    outside = box.run(["agentjail", "statusline"], env={"AGENTJAIL_SHIELDED": "1"})
    assert "UNSECURED" in outside.ok()
    inside = box.start_shield("agentjail statusline; cat; agentjail statusline")
    assert "secured" in inside.stdout.readline()
    kill_both(box)
    assert "POLICY OFF" in inside.communicate("", 30)[0]
