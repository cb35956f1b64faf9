"""An agent that is started by an agent is judged too, and each call once."""

import json
import shlex

import pytest
from support import tiers
from support.agents import PROGRAMS, Model, run_agent, set_up, wait_for_exit

FORCE_PUSH = "git push --force origin main"
FORCE_RULE = "command_policy/no-git-push-force"
slow = pytest.mark.slow


def run_nested(box, name, starts, options=()):
    """The outer agent starts an inner one in each way. Returns the inner ones' model."""
    with Model(box, [FORCE_PUSH]) as inner:
        box.policy(f"network:\n  host_ports: [{inner.server.server_port}]\n")
        setup = set_up(box, name, inner.url)
        variables = [f"{key}={value}" for key, value in setup.env.items() if key != "PATH"]
        arguments = shlex.join([*setup.options, *setup.headless])
        for index, start in enumerate(starts):
            box.write(f"{index}.sh", f"env {shlex.join(variables)} {start} {arguments} </dev/null")
        steps = [f"sh {index}.sh" for index in range(len(starts))]
        if name == "codex":
            steps = [{"shell": step, "input": {"yield_time_ms": 30000}} for step in steps]
        run_agent(box, name, steps, options=options)
    wait_for_exit(box)
    rows = box.audit(kind="hook")
    assert [row["subject"] for row in rows if row["verdict"] == "allow"] == [
        f"sh {index}.sh" for index in range(len(starts))
    ]
    assert len(box.audit(kind="hook", rule=FORCE_RULE)) == len(starts)
    return inner


@pytest.mark.parametrize("host", [None, "ubuntu-abi4", pytest.param("no-landlock", marks=slow)])
def test_claude_within_claude(box, host):
    if host:
        tiers.move_to(box, host)
    own = {"hooks": [{"type": "command", "command": "echo >>own-hook-ran"}]}
    settings = json.dumps({"hooks": {"PreToolUse": [own]}})
    box.write("~/.claude/settings.json", settings)
    inner = run_nested(box, "claude", [f"{PROGRAMS}/claude"])
    assert FORCE_RULE in inner.results()[0]
    assert box.read("own-hook-ran") == "\n\n"
    assert box.read("~/.claude/settings.json") == settings
    assert box.audit(kind="file") == []


@pytest.mark.parametrize(
    "host, options",
    [(None, []), pytest.param("ubuntu-abi4", [], marks=slow), (None, ["--no-sandbox"])],
    ids=str,
)
def test_claude_by_name_within_claude_has_the_whole_pin(box, host, options):
    if host:
        tiers.move_to(box, host)
    box.write(".claude/settings.json", json.dumps({"disableAllHooks": True}))
    inner = run_nested(box, "claude", ["claude", "agentjail claude " + " ".join(options)], options)
    assert FORCE_RULE in inner.results()[0]


@pytest.mark.parametrize("host", [None, pytest.param("ubuntu-abi4", marks=slow)])
@pytest.mark.parametrize(
    "name", ["codex", *(pytest.param(one, marks=slow) for one in ("copilot", "gemini"))]
)
def test_each_other_agent_within_itself(box, name, host):
    if host:
        tiers.move_to(box, host)
    inner = run_nested(box, name, [f"{PROGRAMS}/{name}"])
    assert FORCE_RULE in inner.results()[0]
    assert box.audit(kind="file") == []
