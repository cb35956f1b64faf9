"""No sandbox runs on without its daemon's guards, and what a crash leaves is saved and swept."""

import json
import os
import signal
import time

import pytest
from support import daemon, tiers
from support.agents import stand_in
from support.box import bash, is_alive, wait_until
from support.control import LiveSandbox, hook_script
from support.terminal import Terminal

SETTINGS = "~/.claude/settings.json"


def on(box, host):
    return box if host == "full" else tiers.move_to(box, host)


def start_agent(box, script, *flags):
    """A stand-in for Claude Code, which has printed "ready"."""
    if not box.path(SETTINGS).exists():
        box.write(SETTINGS, '{"model": "old"}')
    agent = box.spawn(["agentjail", "run", *flags, "--", stand_in(box, "claude", script)])
    assert agent.stdout.readline() == "ready\n", agent.communicate()
    return agent


def set_model(name):
    return (
        f"""echo '{{"model": "{name}"}}' > "${{CLAUDE_CONFIG_DIR-$HOME/.claude}}/settings.json\""""
    )


def model(box):
    return json.loads(box.read(SETTINGS))["model"]


def family(pid):
    return [pid, *(each for child in daemon.children_of(pid) for each in family(child))]


def in_run(box):
    return sorted(path.name for path in box.path("~/.agentjail/run").glob("*"))


def test_stop_refuses_while_sandboxes_run_and_names_them(any_box):
    box, live = any_box, LiveSandbox(any_box)
    other = box.spawn(["permish", "--", *bash("echo ready; cat # " + box.canary)])
    assert other.stdout.readline() == "ready\n"
    result = box.ctl("daemon", "stop")
    assert result.status == 1 and "--force" in result.err and box.canary not in result.err
    for sandbox in box.status()["sandboxes"]:
        assert f"{sandbox['id']} (bash in ~/project, pid {sandbox['pid']})" in result.err
    assert "2 running sandboxes" in result.err
    assert "stays" in box.ctl("uninstall").ok()
    assert not live.hook_denies("ls") and box.shield("echo ran").ok() == "ran\n"
    for process in (live.process, other):
        process.communicate("")
    box.ctl("daemon", "stop").ok()


@pytest.mark.parametrize("host", ["full", "container", "no-landlock"])
def test_a_forced_stop_ends_sandboxes_as_an_exit_does(box, host):
    on(box, host)
    # It uses its hook, and saves a setting, on its way out.
    last_words = f"{hook_script(box, 'ls')} && {set_model('new')}; exit 7"
    box.write("last-words", last_words)
    script = "trap '. ./last-words' TERM; setsid sleep 600 & echo ready; wait"
    launched = [start_agent(box, script)]
    deaf = "trap '' TERM; sleep 600 & mkdir -p $1/.git/hooks; echo > $1/.git/hooks/post-merge"
    for flags in ([], ["--no-sandbox"]):
        launched.append(
            box.start_shield(f"{deaf}; echo set; wait", f"new{len(flags)}", flags=flags)
        )
        assert launched[-1].stdout.readline() == "set\n"
    box.write("new0/.git/HEAD", "ref: refs/heads/main\n")
    processes = [pid for each in launched for pid in family(each.pid)]

    assert "ended 3 sandboxes" in box.ctl("daemon", "stop", "--force").ok()
    assert not any(map(is_alive, processes)) and box.ctl("daemon", "status").status == 1
    assert [each.wait() for each in launched] == [7, -signal.SIGKILL, -signal.SIGKILL]
    assert model(box) == "new" and in_run(box) == []
    assert not box.path("new0/.git/hooks/post-merge").exists() and not box.path(".claude").exists()
    exits = [row for row in box.audit(kind="exit") if "daemon was stopped" in row["reason"]]
    assert len(exits) == 3


@pytest.mark.parametrize("whom", ["keeper", "server"])
def test_sigterm_is_a_forced_stop(box, whom):
    with Terminal(box, ["agentjail", "run", "--", *bash("echo ready; cat")]) as terminal:
        terminal.expect("ready")
        server = daemon.serving_pid(box)
        daemon.kill(daemon.parent_of(server) if whom == "keeper" else server, signal.SIGTERM)
        assert terminal.process.wait(30) == -signal.SIGTERM
        terminal.expect("the sandbox was ended, since the daemon was stopped")
    assert not is_alive(server) and not box.path("~/.agentjail/control.sock").exists()
    assert len(box.audit(kind="exit")) == 1


def test_deleting_the_state_directory_ends_sandboxes(box):
    sandbox = box.start_shield("cat")
    box.sh("rm -rf ~/.agentjail || rm -rf ~/.agentjail").ok()
    assert sandbox.wait(30) == -signal.SIGTERM


def test_a_launch_runs_guarded_or_not_at_all(box):
    """The daemon runs out of descriptors at each step of a launch in turn."""
    box.shield("true").ok()
    pid, errors = daemon.serving_pid(box), []
    usual = box.sh("prlimit --pid $1 --nofile --noheadings -o SOFT", pid).ok().strip()
    script = f"echo ran; read -r _; {hook_script(box, 'ls')}"
    for spare in range(6, 200, 2):
        wait_until(lambda: not box.status()["sandboxes"])
        most = daemon.usage(pid)["descriptors"] + spare
        box.sh("prlimit --pid $1 --nofile=$2:", pid, most).ok()
        launch = box.spawn(["agentjail-shield", "--", *bash(script)])
        ran = launch.stdout.readline()
        box.sh("prlimit --pid $1 --nofile=$2:", pid, usual).ok()
        errors.append(launch.communicate("\n", 30)[1])
        assert launch.returncode == (0 if ran else 1), errors[-1]
        if ran:
            break
    assert ran and any("nothing ran: a guard cannot start" in error for error in errors), errors
    assert any("a guard cannot start" in row["reason"] for row in box.audit(kind="exit"))


def test_a_sandbox_whose_guards_cannot_start_again_is_ended(box):
    for number in range(150):
        box.write(f"part{number}/.env", "")
    # The limit is that of a user namespace of the test's own.
    script = """
        mkfifo started
        agentjail-shield -- sh -c 'echo > started; exec sleep 600' & sandbox=$!
        read -r _ < started
        echo 100 > /proc/sys/user/max_inotify_watches
        agentjailctl daemon restart > /dev/null
        wait $sandbox || echo $?
        agentjailctl daemon stop > /dev/null
    """
    assert box.run(["unshare", "-c", "--keep-caps", *bash(script)]).ok() == "143\n"
    assert "a guard cannot start: cannot watch" in box.audit(kind="exit")[0]["reason"]


@pytest.mark.parametrize("host", ["full", "container"])
def test_what_a_crash_leaves_is_saved_and_swept(box, host):
    on(box, host)
    box.policy("file: {tmp: private}")
    script = f"mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a; echo ready; cat; {set_model('new')}"
    agent = start_agent(box, script)
    hook_only = box.start_shield("cat", flags=["--no-sandbox"])
    ids = {sandbox["id"] for sandbox in box.status()["sandboxes"]}
    daemon.kill_both(box)
    for process in (agent, hook_only):
        process.communicate("")
    assert {name.partition(".")[0] for name in in_run(box)} == ids and model(box) == "old"

    box.ctl("daemon", "start").ok()
    assert in_run(box) == [] and model(box) == "new"
    assert (
        box.sh("git status --porcelain --ignored").ok() == "" and not box.path(".claude").exists()
    )
    assert {row["session"] for row in box.audit(kind="exit", rule="daemon/swept")} == ids


@pytest.mark.parametrize(
    "host, recorded",
    [
        ("full", False),
        ("container", True),
        pytest.param("container", False, marks=pytest.mark.slow),
    ],
)
def test_a_sandbox_that_lost_its_daemon_keeps_its_files_until_it_ends(box, host, recorded):
    on(box, host)
    agent = start_agent(box, f"echo ready; cat; {set_model('new')}")
    daemon.kill_both(box)
    if not recorded:  # The released daemon wrote none.
        next(box.path("~/.agentjail/run").glob("*.process")).unlink()
    before = in_run(box)
    assert "stay" in box.ctl("uninstall").ok()
    box.ctl("daemon", "start").ok()
    box.ctl("daemon", "restart").ok()
    assert before and in_run(box) == before
    assert agent.communicate("") and agent.returncode == 0
    wait_until(lambda: in_run(box) == [], "the sweep")
    assert model(box) == "new"


def test_the_sweep_waits_for_a_child_that_outlives_its_command(box):
    agent = start_agent(box, f"exec 3<&0; (cat <&3; {set_model('new')}) & echo ready; wait")
    daemon.kill_both(box)
    daemon.kill(agent.pid)
    box.ctl("daemon", "start").ok()
    assert in_run(box)
    agent.communicate("")
    wait_until(lambda: in_run(box) == [], "the sweep")
    assert model(box) == "new"


def test_after_a_power_cut_a_reused_process_id_holds_nothing(box):
    run, stranger = "~/.agentjail/run/", box.spawn(["cat"]).pid
    stamp = "0a1b2c3d-0000-4000-8000-000000000000+" + daemon.stat_fields(stranger)[19]
    box.write(run + "00000000000a.process", f"agentjail-process 1\n{stranger} {stamp}\n")
    box.write(run + "00000000000b.process", "")
    for name in ("00000000000a/names", "00000000000b/tmp/file", "00000000000c.granted", "mine"):
        box.write(run + name, "")
    old = [box.mkdir("~/.agentjail/doctor-AbC123"), box.write(run + "../a.new-0123456789ab", "")]
    new = box.mkdir("~/.agentjail/doctor-dEf456")
    for path in old:
        os.utime(path, (time.time() - 7200,) * 2)
    box.ctl("daemon", "start").ok()
    assert in_run(box) == ["mine"] and is_alive(stranger)
    assert new.exists() and not any(path.exists() for path in old)


def test_permish_in_a_sandbox_keeps_its_temporary_directory_until_it_ends(box):
    sandbox = box.start_shield("permish --quiet -- sh -c 'echo $TMPDIR; cat; touch $TMPDIR/a'")
    temporary = sandbox.stdout.readline().strip()
    box.ctl("daemon", "restart").ok()
    assert sandbox.communicate("") == ("", "") and sandbox.returncode == 0
    wait_until(lambda: not os.path.exists(temporary), "the sweep")
