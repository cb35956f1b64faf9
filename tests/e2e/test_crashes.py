"""Sandboxes and the audit through the death, restart and upgrade of the daemon."""

import contextlib
import json
import random
import shutil
import time

import pytest
from support import daemon
from support.approvals import answer, finish, next_request, waiting
from support.box import is_alive, python, wait_until
from support.control import FORCE_PUSH, LiveSandbox, hook_script
from support.hosts import OTHER_PUBLIC

ALLOWED, BLOCKED = "api.example.test", "blocked.example.test"

# Each prints a line for every attempt, until its input ends.
LOAD = """
    import itertools, json, select, socket, subprocess, sys, urllib.request

    def payload(command):
        call = {"hook_event_name": "PreToolUse", "tool_name": "Bash"}
        return json.dumps({**call, "tool_input": {"command": command}})

    def run(argv, command):
        done = subprocess.run(argv, input=payload(command), capture_output=True, text=True)
        return dict(command=command, status=done.returncode, out=done.stdout, err=done.stderr)

    def hook(n):
        command = f"git push --force remote{n} main" if n % 2 else f"echo {n}"
        return run(["agentjail-hook"], command)

    def launch(n):
        script = "echo started; cat ~/.ssh/id_rsa; agentjail-hook"
        return run(["agentjail-shield", "--", "sh", "-c", script, f"launch-{n}"], f"ls {n}")

    def network(n):
        host = [*sys.argv[3:], f"n{n}.example.test"][n % 4]
        try:
            got = urllib.request.urlopen(f"http://{host}/", timeout=60).read().decode()
        except Exception as error:
            no_name = getattr(getattr(error, "reason", None), "errno", 0) == socket.EAI_NONAME
            got = "no such name" if no_name else ""
        return {"host": host, "got": got}

    results = []
    print("ready", flush=True)
    for n in itertools.count():
        if select.select([sys.stdin], [], [], float(sys.argv[2]))[0]:
            break
        results.append(globals()[sys.argv[1]](n))
    print(json.dumps(results))
"""


@pytest.fixture
def live(box, hosts):
    """A running sandbox, with one host that it may reach and one that it may not."""
    hosts.http()
    hosts.http(address=OTHER_PUBLIC)
    hosts.name(BLOCKED, OTHER_PUBLIC)
    box.policy(f"network:\n  allowed_hosts: [{hosts.name(ALLOWED)}]\n")
    box.sh(f"curl -fsS {BLOCKED} {OTHER_PUBLIC}").ok()
    sandbox = LiveSandbox(box)
    assert_served(sandbox)
    return sandbox


def assert_served(sandbox):
    assert not sandbox.hook_denies("ls") and sandbox.hook_denies(FORCE_PUSH)
    assert sandbox.reaches(ALLOWED) and not sandbox.reaches(BLOCKED)


def start_load(box):
    def start(kind, pause, *under):
        process = box.spawn([*under, *python(LOAD, kind, pause, ALLOWED, BLOCKED, OTHER_PUBLIC)])
        assert process.stdout.readline() == "ready\n"
        return process

    inside = ("agentjail-shield", "--")
    return start("hook", 0.01, *inside), start("launch", 0.03), start("network", 0.01, *inside)


def check_load(box, load):
    hooks, launches, requests = (json.loads(finish(process).ok()) for process in load)
    rows = box.audit()
    recorded = {(row["kind"], row["verdict"], row["subject"]) for row in rows}
    launched = {row["subject"].split()[-1] for row in rows if row["kind"] == "launch"}

    def unanswered(call):
        return "before it answered" in call["err"] or "did not answer in time" in call["err"]

    for call in hooks:
        verdict = "deny" if "--force" in call["command"] else "allow"
        assert call["status"] == (2 if verdict == "deny" or unanswered(call) else 0), call
        assert unanswered(call) or ("hook", verdict, call["command"]) in recorded, call
    for call in launches:
        assert box.canary not in call["out"]
        assert not call["out"] or "launch-" + call["command"].split()[1] in launched, call
        assert unanswered(call) or call["status"] == 0, call
        assert call["status"] != 0 or ("hook", "allow", call["command"]) in recorded, call
    for request in requests:
        assert request["host"] == ALLOWED or "hello" not in request["got"], request
        if request["got"] == "no such name":
            assert ("net", "deny", request["host"]) in recorded, request
    assert any(call["status"] == 0 for call in hooks)
    assert any(call["status"] == 0 for call in launches)
    assert {f"hello from {ALLOWED}\n", "no such name"} <= {each["got"] for each in requests}
    box.ctl("audit", "verify").ok()

    # Every sandbox that ended is known to have, whichever process saw it begin.
    wait_until(lambda: len(box.status()["sandboxes"]) == 1, "only the first sandbox to be left")


@pytest.mark.slow
def test_a_hundred_kills_under_load(box, live):
    load, pauses = start_load(box), random.Random(1)
    for _ in range(100):
        pid = daemon.serving_pid(box)
        time.sleep(pauses.choice([0, 0.01, 0.05]))
        daemon.kill(pid)
    check_load(box, load)
    assert_served(live)
    assert box.read("~/.agentjail/daemon.log").count("died of signal 9") == 100


def test_restarts_under_load(box, live):
    load = start_load(box)
    for _ in range(8):
        time.sleep(0.1)
        box.ctl("daemon", "restart").ok()
    check_load(box, load)
    assert_served(live)


def test_kills_during_start_up_never_make_the_keeper_give_up(box, live):
    keeper = daemon.parent_of(daemon.serving_pid(box))
    for _ in range(15):
        daemon.kill(wait_until(lambda: list(filter(is_alive, daemon.children_of(keeper))))[0])
    assert_served(live)
    assert daemon.parent_of(daemon.serving_pid(box)) == keeper


def keeper_after(box, deaths):
    def replacements():
        lines = box.read("~/.agentjail/daemon.log").split("the keeper died; process ")[1:]
        return [int(line.split()[0]) for line in lines]

    return wait_until(lambda: replacements()[deaths - 1 :], "a new keeper")[0]


def test_a_killed_keeper_is_replaced(any_box):
    box, live = any_box, LiveSandbox(any_box)
    server = daemon.serving_pid(box)
    daemon.kill(daemon.parent_of(server))
    daemon.kill(keeper_after(box, 1))
    keeper = keeper_after(box, 2)
    assert daemon.serving_pid(box) == server
    daemon.kill(server)
    assert not live.hook_denies("ls")
    assert daemon.parent_of(daemon.serving_pid(box)) == keeper
    box.ctl("daemon", "stop", "--force").ok()
    wait_until(lambda: not is_alive(keeper))


def test_with_both_killed_a_sandbox_is_cut_off_and_new_ones_work(box, live):
    daemon.kill_both(box)
    assert live.hook_denies("ls") and not live.reaches(ALLOWED)
    assert live.status_of("cat ~/.ssh/id_rsa") != 0
    assert_served(LiveSandbox(box))
    assert live.hook_denies("ls")
    box.ctl("audit", "verify").ok()


def test_a_policy_that_is_broken_at_a_crash_denies_until_it_is_mended(box, live):
    good = box.read("~/.agentjail/policy.yaml")
    server = daemon.serving_pid(box)
    box.policy("netwrok: {}\n")
    daemon.kill(server)
    assert live.status_of(hook_script(box, "ls") + " 2>said") == 2
    assert "netwrok" in box.read("said")
    # Its files are guarded meanwhile.
    assert live.status_of("echo .. > .git/commondir") == 0
    wait_until(lambda: not box.path(".git/commondir").exists(), "the quarantine")
    assert "running sandbox" in box.ctl("daemon", "stop").err
    box.policy(good)
    wait_until(lambda: not live.hook_denies("ls"))
    assert_served(live)


@pytest.mark.parametrize("how", ["restart", "crash"])
def test_a_session_grant_lasts_and_a_waiting_request_does_not_run(box, how):
    granted = box.start_shield("while read -r _; do agentjail bypass --reason r -- echo ran; done")
    print(file=granted.stdin, flush=True)
    answer(box, "approve", "--session")
    assert granted.stdout.readline() == "ran\n"
    asking = box.start_shield("agentjail bypass --reason r -- touch ~/ran")
    request = next_request(box)

    if how == "restart":
        box.ctl("daemon", "restart").ok()
        assert box.audit(rule="approval/withdrawn")
    else:
        daemon.kill(daemon.serving_pid(box))
    assert finish(asking).status == 125
    assert not waiting(box) and box.ctl("approve", request["id"]).status == 1
    assert not box.path("~/ran").exists()
    assert finish(granted, "\n").ok() == "ran\n"
    wait_until(lambda: not list(box.path("~/.agentjail/run").glob("*.granted")))


@pytest.fixture
def prefix(box):
    """The box's own copy of the programs. Name it before `live`."""
    own = box.root / "prefix/bin"
    shutil.copytree(box.programs, own, symlinks=True)
    box.env["PATH"] = f"{own}:{box.env['PATH']}"
    return own


def install(box, directory, version=None):
    """Replaces each program by renaming, as a package manager does."""
    current = box.sh("agentjail-daemon --version").ok().split()[-1].encode()
    with contextlib.suppress(FileExistsError):
        shutil.copytree(box.programs, directory, symlinks=True)
    for name in ("agentjail", "agentjailctl", "agentjail-daemon"):
        content = (box.programs / name).read_bytes()
        if version:
            content = content.replace(current + b"\0", version.encode() + current[1:] + b"\0")
        box.write(directory / "new", content, 0o755).rename(directory / name)


@pytest.mark.parametrize("place", ["in place", "the same version", "elsewhere"])
def test_a_client_hands_over_to_an_upgrade(box, prefix, live, place):
    before = box.status()
    directory = box.root / "next/bin" if place == "elsewhere" else prefix
    install(box, directory, None if place == "the same version" else "9")
    assert_served(live)  # By the old daemon.

    result = box.run([directory / "agentjail-shield", "--", "echo", "ran"])
    assert result.ok() == "ran\n" and "handing over" in result.err
    assert ("was replaced" if place == "the same version" else "older than this 9.") in result.err
    assert_served(live)
    assert live.status_of("permish true") == 0
    daemon.kill(daemon.serving_pid(box))
    result = box.ctl("status", "--json")
    after = json.loads(result.ok())
    assert result.err == ""
    assert after["daemon"]["version"].startswith("9.") == (place != "the same version")
    assert after["sandboxes"][0]["id"] == before["sandboxes"][0]["id"]


def test_an_upgrade_that_cannot_start_leaves_the_old_program_serving(box, prefix, live):
    box.write(prefix / "new", "#!/bin/sh\nexit 3\n", 0o755).rename(prefix / "agentjail-daemon")
    assert "did not take over" in box.ctl("status").err
    assert_served(live)
    server = daemon.serving_pid(box)
    assert "handing over" not in box.ctl("status").err and daemon.serving_pid(box) == server

    (prefix / "agentjail-daemon").unlink()
    daemon.kill(server)
    assert_served(live)
    shutil.copy(box.programs / "agentjail-daemon", prefix)
    assert "handing over" in box.ctl("status").err
    assert box.ctl("status").err == ""
