"""The gateway between an agent and its model."""

import json
import sys
from pathlib import Path

import pytest
from support import machine
from support.box import wait_until
from support.web import TOKEN, recorded

pytest_plugins = ["support.web"]

AGENTS = machine.TOOLS / "agents/node_modules/.bin"
QUIET_GEMINI = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
}
# Each agent's arguments and variables; {url} is the model's address.
LAUNCHES = {
    "claude": (
        "-p go --dangerously-skip-permissions",
        "ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY={key} "
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
    ),
    "codex": (
        "exec --dangerously-bypass-approvals-and-sandbox --disable plugins go",
        "OPENAI_BASE_URL={url}/v1 CODEX_API_KEY={key}",
    ),
    "copilot": (
        "-p go --allow-all",
        "COPILOT_OFFLINE=true COPILOT_PROVIDER_BASE_URL={url}/v1 COPILOT_PROVIDER_API_KEY={key} "
        "COPILOT_MODEL=mock-model",
    ),
    "gemini": ("--skip-trust --yolo -p go", "GOOGLE_GEMINI_BASE_URL={url} GEMINI_API_KEY={key}"),
}


def as_agent(box, script, base_url, *flags, **env):
    """Runs a script in Claude Code's place, with $URL as its base URL."""
    program = "#!/bin/bash -e\nURL=$ANTHROPIC_BASE_URL\n" + script
    directory = box.write("~/bin/claude", program, 0o755).parent
    env |= {"PATH": f"{directory}:{box.env['PATH']}", "ANTHROPIC_BASE_URL": base_url}
    return box.run(["agentjail", "claude", *flags], env={"ANTHROPIC_API_KEY": TOKEN} | env)


@pytest.mark.parametrize("agent", LAUNCHES)
def test_each_agents_calls_are_recorded_and_its_key_stays_outside(box, agent):
    if not (AGENTS / agent).exists():
        pytest.skip(f"{agent} is not installed; scripts/test installs it")
    script = box.write(box.root / "script.json", '[{"shell": "env >seen"}, {"text": "all done"}]')
    log, port = box.root / "model.log", box.root / "port"
    mock = box.write(
        box.root / "mock.py", (Path(__file__).parent / "support/mock_model.py").read_text()
    )
    box.spawn([sys.executable, mock, "--script", script, "--log", log, "--port-file", port])
    wait_until(port.exists, "the model")
    arguments, variables = LAUNCHES[agent]
    variables = variables.format(url=f"http://127.0.0.1:{int(port.read_text())}", key=TOKEN)
    env = dict(variable.split("=") for variable in variables.split())
    env["PATH"] = f"{AGENTS}:{box.env['PATH']}"
    box.write("~/.gemini/settings.json", json.dumps(QUIET_GEMINI))

    assert "all done" in box.run(["agentjail", agent, *arguments.split()], env=env).ok()
    assert "PATH=" in box.read("seen") and TOKEN not in box.read("seen")
    turns = [
        call for call in map(json.loads, log.read_text().splitlines()) if call["kind"] == "turn"
    ]
    assert turns and all(TOKEN in str(turn["headers"]) for turn in turns)
    audit = box.ctl("audit", "--kind", "provider", "--json", "--bodies").ok()
    assert TOKEN not in audit
    rows = map(json.loads, audit.splitlines())
    row = next(row for row in rows if "all done" in row.get("response_body", ""))
    assert "env" in row["request_body"]
    assert row["details"]["model"] == turns[-1]["model"]
    assert row["details"]["input_tokens"] > 0 and row["details"]["output_tokens"] > 0


def test_each_event_is_passed_on_as_it_arrives(any_box, web):
    any_box.policy(f"network: {{ca_file: {web.ca}}}")  # The base URL needs no listing.
    script = """
        curl -fsSN -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"api_key": "hunter2hunter2"}' $URL/chat |
          { read -r first; curl -fsS $URL/next; echo "$first"; cat; }
    """
    assert as_agent(any_box, script, "https://shop.test/stream/").ok().count("data: ") == 2
    headers = web.requests()[0]["headers"]
    assert (headers["host"], headers["x-api-key"]) == ("shop.test", TOKEN)
    row = recorded(any_box, kind="provider", subject="POST shop.test/stream/chat")
    assert "api_key" in row["request_body"] and "hunter2" not in row["request_body"]
    shown = any_box.ctl("audit", "--kind", "provider").ok()
    assert all(part in shown for part in ("model=model-7", "input_tokens=11", "output_tokens=5"))


def test_it_serves_only_its_base_url(box, web):
    web.policy(box)
    script = """
        for url in "$URL/../user" "${URL%/v1}/user" "$(echo "$URL" | cut -d/ -f-3)/v1/x"
        do curl -sS --path-as-is -o /dev/null -w '%{http_code} ' "$url"; done
    """
    assert as_agent(box, script, "https://shop.test/v1").ok() == "403 403 403 "
    assert web.requests() == []


@pytest.mark.parametrize(
    "base_url, reason",
    [
        ("https://shop.test:4443", "certificate verify failed"),
        ("http://shop.test:9", "cannot reach"),
    ],
)
def test_a_provider_that_cannot_be_used_is_explained_to_the_agent(box, web, base_url, reason):
    web.policy(box)
    answer = json.loads(as_agent(box, "curl -sS -d x $URL/v1/messages", base_url).ok())
    assert reason in answer["error"]["message"]
    assert reason in recorded(box, kind="provider")["reason"]


def test_without_the_gateway_the_key_is_still_brokered(box, web):
    web.policy(box)
    script = 'echo $URL $ANTHROPIC_API_KEY; curl -fsS -u "dev:$ANTHROPIC_API_KEY" $URL/user'
    output = as_agent(box, script, "https://shop.test", "--no-provider-gateway").ok()
    assert output.startswith("https://shop.test agentjail_placeholder") and '"dev"' in output
    assert box.audit(kind="provider") == []


def test_a_bad_base_url_stops_the_launch(box):
    result = as_agent(box, "echo ran", "localhost:8080")
    assert result.status != 0 and result.out == ""
    assert "ANTHROPIC_BASE_URL" in result.err and result.err.count("\n") == 1


def test_a_full_disk_stops_capture_and_not_traffic(box, web):
    state = box.mkdir("~/.agentjail")
    owner = f"uid={box.user.pw_uid},gid={box.user.pw_gid}"
    machine.admin("mount", "-t", "tmpfs", "-o", f"size=32m,mode=700,{owner}", "state", state)
    try:
        web.policy(box)
        box.write("~/.agentjail/ballast", bytes(29 << 20))
        assert as_agent(box, "curl -fsS -d note $URL/", "https://shop.test").ok() == "hello"
        row = recorded(box, kind="provider")
        assert "the disk is full" in row["reason"] and not row["has_bodies"]
    finally:
        box.ctl("daemon", "stop")
        machine.admin("umount", "-l", state)
