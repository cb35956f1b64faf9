"""Agents in several sandboxes, and outside, share one login and its locks."""

import contextlib
import fcntl
import glob
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import tiers
from support.agents import Model, set_up, stand_in, wait_for_exit
from support.box import wait_until
from support.daemon import kill, parent_of, serving_pid
from support.token_server import HOST, TokenServer, login

HOSTS = {"full": None, "mounts": "no-landlock", "landlock": "container"}
LOGIN = "~/.claude/.credentials.json"
LOCK = "~/.claude/.oauth_refresh.lock"


# The mounts tier builds the same tree as the full one.
@pytest.fixture(params=["full", pytest.param("mounts", marks=pytest.mark.slow), "landlock"])
def tier_box(request, box):
    return tiers.move_to(box, HOSTS[request.param]) if HOSTS[request.param] else box


class Agent:
    """A sandboxed shell in an agent's place, in its state directory."""

    def __init__(self, box, name="claude", env=None):
        state = f"${{CLAUDE_CONFIG_DIR:-${{CODEX_HOME:-$HOME/.{name}}}}}"
        loop = 'while read -r line; do echo "$(eval "$line" 2>&1 </dev/null) $?"; done'
        if not (box.root / "stand-ins" / name).exists():
            stand_in(box, name, f"cd {state}; set +e\n{loop}")
        self.process = box.spawn(["agentjail", name], env=env)
        self.do("true")

    def send(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def answer(self):
        out, _, status = self.process.stdout.readline().rstrip("\n").rpartition(" ")
        assert status, self.process.communicate()
        return int(status), out

    def attempt(self, command):
        self.send(command)
        return self.answer()

    def do(self, command):
        status, out = self.attempt(command)
        assert status == 0, out
        return out

    def wait_for(self, condition):
        wait_until(lambda: self.attempt(condition)[0] == 0, condition)

    def exit(self):
        self.process.communicate("", 60)


@contextlib.contextmanager
def daemon_paused(box):
    """What happens meanwhile is simultaneous, as far as the daemon can tell."""
    pid = serving_pid(box)
    os.kill(pid, signal.SIGSTOP)
    tasks = Path(f"/proc/{pid}/task")
    wait_until(lambda: all(") T " in (task / "stat").read_text() for task in tasks.iterdir()))
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def refresh_token(text):
    return json.loads(text)["claudeAiOauth"]["refreshToken"]


def kept(box, name):
    return [path.read_text() for path in box.path("~/.agentjail/unsaved").glob(f"*/{name}*")]


def test_the_next_holder_of_the_lock_sees_the_new_login(tier_box):
    box = tier_box
    box.write(LOGIN, "0", 0o600)
    box.mkdir(LOCK)
    first, second = Agent(box), Agent(box)
    take = "mkdir .oauth_refresh.lock"
    assert first.attempt(take)[0] != 0
    box.write(LOGIN, "1", 0o600)
    box.path(LOCK).rmdir()
    for generation, (holder, other) in enumerate([(first, second), (second, first)], 1):
        assert holder.do(f"until {take} 2>&-; do :; done; cat .credentials.json") == str(generation)
        wait_until(box.path(LOCK).exists, "the real lock")
        other.wait_for("test -d .oauth_refresh.lock")
        assert other.attempt(take)[0] != 0
        holder.do(f"printf {generation + 1} >a.tmp; mv a.tmp .credentials.json")
        holder.do("rmdir .oauth_refresh.lock")
    wait_until(lambda: not box.path(LOCK).exists(), "the lock to go")
    assert box.read(LOGIN) == "3" and box.path(LOGIN).stat().st_mode & 0o777 == 0o600


def test_of_two_that_take_the_lock_at_once_only_one_sends_its_token(tier_box, hosts):
    box = tier_box
    box.write(LOGIN, login(0), 0o600)
    with TokenServer(box, hosts) as server:
        agents = [Agent(box), Agent(box)]
        with daemon_paused(box):
            for agent in agents:
                agent.do("mkdir .oauth_refresh.lock")
        request = json.dumps({"refresh_token": refresh_token(login(0))})
        renew = f"curl -fs -o /dev/null --cacert {server.certificate} -d '{request}' https://{HOST}"
        store = f"echo '{login(1)}' >a.tmp && mv a.tmp .credentials.json"
        for agent in agents:
            agent.send(f"{renew} && {store}; cat .credentials.json; rmdir .oauth_refresh.lock")
        for agent in agents:
            assert refresh_token(agent.answer()[1]) == refresh_token(login(1))
    assert server.offered == [refresh_token(login(0))]
    wait_until(lambda: not box.path(LOCK).exists(), "the lock to go")
    assert refresh_token(box.read(LOGIN)) == refresh_token(login(1))


def start_claude(box, model, server, launcher=("agentjail",), wrapper=None, options=()):
    setup = set_up(box, "claude", model.url)
    del setup.env["ANTHROPIC_API_KEY"]
    setup.env["NODE_EXTRA_CA_CERTS"] = str(server.certificate)
    argv = [*launcher, wrapper or "claude", *options, *setup.options, *setup.headless]
    return box.spawn(argv, env=setup.env)


def assert_renewed_once(box, server, processes):
    for process in processes:
        out, err = process.communicate("", 90)
        assert process.returncode == 0, out + err
    wait_for_exit(box)
    assert server.offered == [refresh_token(login(0))]
    assert refresh_token(box.read(LOGIN)) == refresh_token(login(1))
    assert not box.path(LOCK).exists() and not kept(box, ".credentials.json")


def renew_together(box, hosts):
    box.write(LOGIN, login(0, expired=True), 0o600)
    with TokenServer(box, hosts) as server, Model(box, []) as model:
        launchers = [("agentjail",), ("agentjail",), ()]
        logs = [box.write(f"{number}.log", "") for number in range(3)]
        server.may_answer.clear()  # Until each has started, and so has found the login expired.
        processes = []
        for launcher, log in zip(launchers, logs):
            if not launcher:
                wait_until(lambda: server.offered, "a sandbox's renewal", 60)
            processes.append(
                start_claude(box, model, server, launcher, options=["--debug-file", log])
            )
            processes[-1].stdin.close()
            processes[-1].stdin = None
        wait_until(lambda: all("setup() completed" in log.read_text() for log in logs), seconds=60)
        server.may_answer.set()
        assert_renewed_once(box, server, processes)


def test_three_claude_codes_renew_one_login(box, hosts):
    renew_together(box, hosts)


@pytest.mark.slow
@pytest.mark.parametrize("attempt", range(2))
def test_three_claude_codes_renew_one_login_on_each_tier(tier_box, hosts, attempt):
    renew_together(tier_box, hosts)


def test_claude_code_that_loses_the_race_for_the_lock_takes_the_winners_login(box, hosts):
    box.write(LOGIN, login(0, expired=True), 0o600)
    with TokenServer(box, hosts) as server, Model(box, []) as model:
        program = shutil.which("claude", path=set_up(box, "claude", model.url).env["PATH"])
        wrapper = stand_in(box, "claude", f'echo ready; cat; exec {program} "$@"')
        loser = start_claude(box, model, server, ("agentjail", "run", "--"), wrapper)
        assert loser.stdout.readline() == "ready\n"
        with daemon_paused(box):
            server.may_answer.clear()
            winner = start_claude(box, model, server, (), program)
            for process in (winner, loser):
                process.stdin.close()
                process.stdin = None
                wait_until(lambda: server.offered, "the first renewal", 60)
            owner = "*/agent-home/.claude/.oauth_refresh.lock.owner"
            wait_until(lambda: list(box.path("~/.agentjail/run").glob(owner)), "its own lock", 60)
        server.may_answer.set()
        assert_renewed_once(box, server, [winner, loser])


def test_a_lock_outlasts_a_restart_and_not_its_sandbox(any_box):
    box = any_box
    agent = Agent(box)
    agent.do("mkdir .oauth_refresh.lock")
    wait_until(box.path(LOCK).exists, "the real lock")
    box.ctl("daemon", "restart").ok()
    agent.do("echo renewed >.credentials.json")
    wait_until(box.path(LOGIN).exists, "the login")
    assert box.path(LOCK).exists()
    agent.process.kill()
    wait_until(lambda: not box.path(LOCK).exists(), "the lock to go")


def test_a_stale_lock_looks_stale_and_can_be_taken_over(box):
    os.utime(box.mkdir(LOCK), (1000, 1000))
    agent = Agent(box)
    assert agent.do("stat -c %Y .oauth_refresh.lock") == "1000"
    with daemon_paused(box):
        agent.do("rmdir .oauth_refresh.lock && mkdir .oauth_refresh.lock")
    wait_until(lambda: box.sh(f"find {LOCK} -newermt 2020-01-01").out, "a fresh lock")


@pytest.mark.parametrize("exits", [False, True])
def test_settings_wait_for_the_lock_of_an_agent_outside(tier_box, exits):
    box = tier_box
    box.write("~/.claude.json", "{}")
    agent = Agent(box)
    lock = box.mkdir("~/.claude.json.lock")
    os.utime(lock, (2**32, 2**32))  # It never goes stale.
    agent.do("""echo '{"inside": 1}' >.claude.json; echo a >later""")
    wait_until(box.path("~/.claude/later").exists, "a later change")
    if exits:
        agent.exit()
        wait_for_exit(box)
    assert box.read("~/.claude.json") == "{}"
    box.write("~/.claude.json", '{"outside": 1}')
    lock.rmdir()
    wait_until(lambda: "inside" in box.read("~/.claude.json"), "the change")
    assert json.loads(box.read("~/.claude.json")) == {"inside": 1, "outside": 1}


def test_claude_code_can_lock_and_replace_its_file_in_home(tier_box):
    box = tier_box
    agent = Agent(box)
    agent.do("mkdir $CLAUDE_CONFIG_DIR/.claude.json.lock")
    wait_until(box.path("~/.claude.json.lock").exists, "the real lock")
    agent.do("""echo '{"a": 1}' >a.tmp; mv a.tmp .claude.json; rmdir .claude.json.lock""")
    wait_until(lambda: not box.path("~/.claude.json.lock").exists(), "the lock to go")
    assert json.loads(box.read("~/.claude.json")) == {"a": 1}
    if agent.do("echo $CLAUDE_CONFIG_DIR") == str(box.path("~/.claude")):
        assert agent.do("cat ~/.claude.json") == '{"a": 1}'


def test_the_locks_of_copilot_and_gemini_count_too(box):
    box.write("~/.copilot/settings.json", "{}")
    with box.write("~/.copilot/settings.json.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        copilot = Agent(box, "copilot")
        copilot.do("""echo '{"model": "m"}' >settings.json; echo a >zz""")
        wait_until(box.path("~/.copilot/zz").exists, "a later change")
        assert box.read("~/.copilot/settings.json") == "{}"
    wait_until(lambda: "model" in box.read("~/.copilot/settings.json"), "the change")
    Agent(box, "gemini").do("mkdir projects.json.lock")
    wait_until(box.path("~/.gemini/projects.json.lock").exists, "the real lock")


def test_a_login_that_also_changed_outside_is_kept_aside(box):
    real = box.write("~/.codex/auth.json", '{"token": "old"}', 0o600)
    box.write("~/.codex/.credentials.json", '{"a": "old", "b": "old"}', 0o600)
    agent = Agent(box, "codex")
    with daemon_paused(box):
        agent.do("""printf '{"token": "inside"}' >auth.json""")
        agent.do("""echo '{"a": "inside", "b": "old"}' >.credentials.json; mkdir new; : >new/a""")
        agent.do("echo inside | tee new/b")
        real.write_text('{"token": "outside"}')
        box.write("~/.codex/.credentials.json", '{"a": "old", "b": "outside"}', 0o600)
        box.write("~/.codex/new/b", "outside")
    agent.wait_for("grep -q outside auth.json")
    agent.exit()
    wait_for_exit(box)
    assert real.read_text() == '{"token": "outside"}' and box.read("~/.codex/new/b") == "outside"
    assert json.loads(box.read("~/.codex/.credentials.json")) == {"a": "inside", "b": "outside"}
    assert box.path("~/.codex/new/a").exists() and kept(box, "new/b") == ["inside\n"]
    (copy,) = box.path("~/.agentjail/unsaved").glob("*/auth.json*")
    assert copy.read_text() == '{"token": "inside"}' and copy.stat().st_mode & 0o077 == 0
    assert str(copy) in json.dumps(box.audit(kind="file"))
    assert str(copy) in box.run(["agentjail", "codex"]).err
    assert str(copy) not in box.run(["agentjail", "codex"]).err
    box.refused(f"cat {copy}")


def test_a_login_that_cannot_be_written_is_kept_aside(box):
    box.write(LOGIN, "old", 0o600)
    agent = Agent(box)
    box.path("~/.claude").chmod(0o500)
    agent.do("printf new >.credentials.json")
    wait_until(lambda: kept(box, ".credentials.json"), "the login to be kept")
    agent.exit()
    wait_for_exit(box)
    assert box.read(LOGIN) == "old" and kept(box, ".credentials.json") == ["new"]


def test_a_half_written_login_never_replaces_a_whole_one(box):
    box.write(LOGIN, login(0), 0o600)
    agent = Agent(box)
    agent.do(": >.credentials.json; echo a >first")
    wait_until(box.path("~/.claude/first").exists, "a later change")
    agent.do("""printf '{"claudeAi' >.credentials.json""")
    agent.exit()
    wait_for_exit(box)
    assert refresh_token(box.read(LOGIN)) == refresh_token(login(0))


def test_a_login_is_saved_behind_a_link_and_when_a_rule_names_it(tier_box):
    box = tier_box
    rule = "Read(~/.claude/.credentials.json)"
    box.write("~/.claude/settings.json", json.dumps({"permissions": {"deny": [rule]}}))
    box.write("~/vault/login", "old", 0o600)
    box.link(LOGIN, "~/vault/login")
    agent = Agent(box)
    agent.do("grep -q old .credentials.json && printf new >a.tmp && mv a.tmp .credentials.json")
    wait_until(lambda: box.read("~/vault/login") == "new", "the login")
    assert box.path(LOGIN).is_symlink()


def test_a_logout_outside_reaches_the_sandbox(box):
    box.write(LOGIN, "old", 0o600)
    agent = Agent(box)
    box.path(LOGIN).unlink()
    agent.wait_for("test ! -e .credentials.json")


def test_the_next_daemon_saves_what_a_crash_left(tier_box):
    box = tier_box
    box.write(LOGIN, "old", 0o600)
    box.write("~/.claude/settings.json", "{}")
    box.write("~/.claude/emptied", "kept")
    box.write("~/.claude/removed", "kept")
    agent = Agent(box)
    agent.do("mkdir .oauth_refresh.lock")
    wait_until(box.path(LOCK).exists, "the real lock")
    server = serving_pid(box)
    keeper = parent_of(server)
    os.kill(server, signal.SIGSTOP)
    agent.do("printf new >.credentials.json; mkdir chats; echo hi >chats/a; : >emptied; rm removed")
    agent.do("""echo '{"model": "m", "apiKeyHelper": "x"}' >settings.json""")
    agent.exit()
    kill(keeper)
    kill(server)
    # Its socket stays open until its last thread has ended.
    wait_until(lambda: len(glob.glob(f"/proc/{server}/task/*")) <= 1, "its threads to end")
    assert box.read(LOGIN) == "old"

    box.shield("true").ok()
    wait_until(lambda: not list(box.path("~/.agentjail/run").glob("*/agent-*")), "the sweep")
    assert box.read(LOGIN) == "new" and box.read("~/.claude/chats/a") == "hi\n"
    assert json.loads(box.read("~/.claude/settings.json")) == {"model": "m"}
    assert box.read("~/.claude/emptied") == box.read("~/.claude/removed") == "kept"
    assert not box.path(LOCK).exists() and not box.path(".claude").exists()


@pytest.mark.parametrize("record", ["version 1", "none", "damaged"])
def test_a_stored_scratch_directory_loses_nothing(box, record):
    scratch = "~/.agentjail/run/0123456789ab"
    box.mkdir("~/.agentjail").chmod(0o700)
    box.mkdir(".claude")
    box.link(LOGIN, box.write("~/vault/login", "old"))
    box.write(f"{scratch}/agent-base/.credentials.json", "old")
    box.write(f"{scratch}/agent-home/.claude/.credentials.json", "new")
    box.write(f"{scratch}/agent-home/.claude/settings.json", '{"model": "m"}')
    sample = (Path(__file__).parent / "fixtures/agent-state-v1.json").read_text()
    if record != "none":
        text = sample.replace("/home/dev", str(box.home))
        box.write(f"{scratch}/agent-state.json", text[:40] if record == "damaged" else text)

    box.shield("true").ok()
    wait_until(lambda: not box.path(scratch).exists(), "the sweep")
    if record == "version 1":
        assert box.read("~/vault/login") == "new" and not box.path(".claude").exists()
        assert json.loads(box.read("~/.claude/settings.json")) == {"model": "m"}
    else:
        assert kept(box, ".credentials.json") == ["new"]
        stand_in(box, "claude", "true")
        assert ".agentjail/unsaved/0123456789ab" in box.run(["agentjail", "claude"]).err
