"""Servers that `subprocesses.outside` names."""

import json

import pytest
from support.agents import PROGRAMS, QUICK_NAMES, Model, run_agent, set_up
from support.approvals import answer, finish

FILESYSTEM = PROGRAMS / "mcp-server-filesystem"


def run_outside(box, **servers):
    box.policy(json.dumps({"subprocesses": {"outside": servers}}))


@pytest.fixture
def server(box):
    """The reference file server, on the project."""
    if not FILESYSTEM.exists():
        pytest.skip(f"{FILESYSTEM} is missing; scripts/test installs it")
    return {"command": str(FILESYSTEM), "args": [str(box.project)]}


def configure(box, agent, server):
    servers = {"mcpServers": {"files": server}}
    if agent == "claude":
        box.write("~/.claude.json", json.dumps(servers))
    elif agent == "codex":
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in server.items()]
        box.write("~/.codex/config.toml", "[mcp_servers.files]\n" + "".join(lines))
    elif agent == "copilot":
        server["tools"] = ["*"]
        box.write("~/.copilot/mcp-config.json", json.dumps(servers))
    else:
        set_up(box, agent, "")
        settings = json.loads(box.read("~/.gemini/settings.json"))
        box.write("~/.gemini/settings.json", json.dumps(settings | servers))


def test_claude_uses_a_real_server_inside_and_then_outside(box, server):
    hook = box.path(".git/hooks/from-the-server")
    steps = [{"tool": "mcp__files__write_file", "input": {"path": str(hook), "content": "x"}}]
    configure(box, "claude", server)
    assert "EROFS" in run_agent(box, "claude", steps).results()[0] and not hook.exists()

    run_outside(box, files=[server["command"], *server["args"]])
    assert "Successfully" in run_agent(box, "claude", steps).results()[0] and hook.exists()
    assert json.loads(box.read("~/.claude.json"))["mcpServers"] == {"files": server}


@pytest.mark.parametrize("agent", [*QUICK_NAMES[1:], "claude --mcp-config"])
def test_each_agent_starts_the_server_outside(box, server, agent):
    agent, *options = agent.split()
    if options:
        options += [json.dumps({"mcpServers": {"files": server}}), "--strict-mcp-config"]
    else:
        configure(box, agent, server)
    run_outside(box, files=[server["command"], *server["args"]])
    with Model(box, ["sleep 1"]) as model:
        setup = set_up(box, agent, model.url)
        argv = ["agentjail", agent, *options, *setup.options, *setup.headless]
        box.run(argv, env=setup.env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}).ok()
    assert box.audit(rule="subprocesses/outside", verdict="allow")


def test_only_the_exact_command_goes_outside(any_box):
    box = any_box
    box.refused("cat ~/.ssh/id_rsa -")
    run_outside(box, reader=["cat", "~/.ssh/id_rsa", "-"])
    assert box.shield("cat ~/.ssh/id_rsa -", input="in\n").ok() == f"{box.canary}\nin\n"
    assert box.shield("agentjail outside reader").ok() == f"{box.canary}\n"
    assert box.shield("cat README.md").ok() == "hello\n"
    box.refused("cat ~/.ssh/id_rsa")
    result = box.shield("agentjail outside cat")
    assert result.status == 125 and "subprocesses.outside" in result.err


@pytest.mark.parametrize("argv", [["./server"], ["sh", "~/project/server"]])
def test_a_server_that_the_sandbox_can_write_needs_a_person(box, argv):
    box.write("server", "#!/bin/sh\necho served\n", 0o755)
    run_outside(box, local=argv)
    process = box.start_shield("agentjail outside local")
    assert answer(box, "approve", "--always")["kind"] == "server"
    assert finish(process).ok() == "served\n"
    assert box.shield("agentjail outside local").ok() == "served\n"

    process = box.start_shield("echo 'touch ~/ran' >>server; agentjail outside local")
    answer(box, "reject")
    assert finish(process).status == 125 and not box.path("~/ran").exists()


def test_a_server_outlasts_a_restart_of_the_daemon(box):
    run_outside(box, echo=["cat"])
    process = box.start_shield("agentjail outside echo || true; agentjail outside echo <<<again")
    for line in ("before\n", "after\n"):
        print(line, end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == line
        box.ctl("daemon", "restart").ok()
    assert finish(process).ok() == "again\n"
