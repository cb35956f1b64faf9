"""The manual's own tables and examples, and those of its claims that no other file runs."""

import json
import re
import shlex
import signal

import pytest
from support import daemon, machine
from support.agents import run_agent, stand_in, wait_for_exit
from support.approvals import answer, finish
from support.box import bash, python, wait_until
from support.control import FORCE_PUSH, PROJECT_POLICY, ctl_json, hook_script, setting
from support.sessions import session, work

DOCS = machine.REPOSITORY / "docs"


def section(page, heading):
    return re.split(r"\n#{2,3} ", (DOCS / page).read_text().partition(f" {heading}\n")[2])[0]


def table_rows(text):
    lines = (line for line in text.splitlines() if line.startswith("| `"))
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def test_every_yaml_example_is_valid(box):
    pages = [machine.REPOSITORY / "README.md", *DOCS.glob("*.md")]
    blocks = [b for page in pages for b in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    key = box.sh("openssl genpkey -algorithm ed25519 | openssl pkey -pubout | sed -n 2p").ok()
    assert len(blocks) >= 8
    for block in blocks:
        file = box.write("example.yaml", re.sub(r"MCow\S+\n", key, block))
        managed = "policy_server:" in block or "required:" in block
        box.ctl("policy", "check", *["--managed"] * managed, file).ok()


def test_the_example_pack_judges_real_calls(box):
    (pack,) = re.findall(r"```yaml\n(version.*?)```", (DOCS / "rules.md").read_text(), re.S)
    box.write("~/.agentjail/rules/ship.yaml", pack)
    verdict = ctl_json(box, "why", "run", "shipit deploy --env production")
    assert (verdict["verdict"], verdict["rule"]) == ("deny", "custom/ship/no-production")
    assert ctl_json(box, "why", "run", "rm ledger/a.csv")["verdict"] == "ask"


def test_the_table_of_keys_has_the_real_defaults(box):
    settings, compared = ctl_json(box, "policy", "show")["settings"], 0
    for keys, _, default, _ in table_rows(section("policy.md", "Keys")):
        keys, values = [key for key in quoted(keys) if "NAME" not in key], default.split(", ")
        assert set(keys) <= set(settings)
        if re.fullmatch(r"true|false|enforce|deny|shared|allowlist|[\d, ]+", default):
            for key, value in zip(keys, values * len(keys)):
                assert str(settings[key]["value"]).lower().removesuffix(".0") == value, key
                compared += 1
    assert compared > 20


def test_the_table_of_rules_names_real_ones_with_their_state(box):
    rules = {rule["id"]: rule for rule in ctl_json(box, "policy", "list")["rules"]}
    rows = table_rows(section("rules.md", "Built-in rules"))[1:]
    assert len(rows) > 30
    for names, *_ in rows:
        first, *others = quoted(names)
        ids = [first + name for name in others] if first.endswith("/") else [first, *others]
        for name in ids:
            rule = rules[name if "/" in name else f"command_policy/{name}"]
            assert rule["enabled"] == ("(opt-in)" not in names), name
            assert rule["locked"] or "(locked)" not in names, name
    box.ctl("policy", "disable", "no_history_read").ok()
    assert setting(box, "disabled_rules")["value"] == ["library/no-history-read"]


def fields_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(fields_in, value.values()))
    return set().union(*map(fields_in, value)) if isinstance(value, list) else set()


def test_the_table_of_json_fields_is_true(box):
    box.start_shield("read -r")
    box.shield("getent hosts db.example.test || true").ok()
    box.sh(hook_script(box, "make deploy")).ok()
    box.write("draft.yaml", "commands: {extra_block: [deploy]}")
    box.write(PROJECT_POLICY, "network: {extra_hosts: [a.example.test]}")
    commands = {
        "status": "status",
        "why": "why host a.example.test",
        "policy show": "policy show",
        "policy check": "policy check",
        "policy check --replay": "policy check --replay draft.yaml",
        "policy suggest": "policy suggest",
        "policy list": "policy list",
        "mcp list": "mcp list",
        "trust": "trust --yes",
        "audit verify": "audit verify",
    }
    only_when_set = {"limits", "subject", "reason"}
    documented = {quoted(row[0])[0]: row[1] for row in table_rows(section("commands.md", "JSON"))}
    for name, command in commands.items():
        missing = set(quoted(documented[name])) - fields_in(ctl_json(box, *command.split()))
        assert missing <= (only_when_set if name.endswith(("show", "suggest")) else set()), name
    assert ctl_json(box, "allow", "port", 5432).keys() >= {"file", "changes", "obstacles"}
    assert ctl_json(box, "ui")["valid_seconds"] == 300


def test_the_audit_commands_of_the_manual(box):
    box.write(PROJECT_POLICY, "network: {extra_hosts: [a.example.test]}")
    box.ctl("trust", "--yes").ok()
    box.ctl("untrust").ok()
    assert {"policy/trusted", "policy/untrusted"} <= {row["rule"] for row in box.audit()}
    for command in ("echo Needle 1", FORCE_PUSH, "echo needle 2"):
        box.sh(hook_script(box, command))
    assert ctl_json(box, "audit", "--grep", "NEEDLE", "--latest", 1)["subject"] == "echo needle 2"
    assert ctl_json(box, "audit", "--grep", "topic branch")["subject"] == FORCE_PUSH
    follower = box.spawn(["agentjailctl", "audit", "--follow", "--json", "--grep", "later"])
    box.sh(hook_script(box, "echo later")).ok()
    assert json.loads(follower.stdout.readline())["subject"] == "echo later"
    on_terminal = 'script -qec "agentjailctl audit" /dev/null'
    assert "\x1b" in box.sh(on_terminal).ok()
    assert "\x1b" not in box.sh(on_terminal, env={"NO_COLOR": "1"}).ok()


def test_no_open_starts_no_browser(box):
    env = {"BROWSER": str(stand_in(box, "browser", "touch ~/opened"))}
    assert "http://127.0.0.1:" in box.ctl("ui", "--no-open", env=env).ok()
    assert not box.path("~/opened").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
def test_a_policy_in_each_encoding_is_read_and_edited(box, encoding):
    text = "# é\r\nnetwork:\r\n  extra_hosts:\r\n    - a.example.test\r\n"
    file = box.write("~/.agentjail/policy.yaml", text.encode(encoding))
    box.ctl("allow", "host", "b.example.test").ok()
    assert setting(box, "network.extra_hosts")["value"] == ["a.example.test", "b.example.test"]
    assert file.read_bytes().startswith(text.encode(encoding))


def test_the_git_ssh_flags_open_and_close_the_agents_socket(box):
    socket = box.mkdir("~/run") / "agent.sock"
    agent = box.spawn(["ssh-agent", "-D", "-a", socket])
    agent.stdout.readline()

    def reaches(*flags):
        result = box.shield("ssh-add -l", flags=flags, env={"SSH_AUTH_SOCK": str(socket)})
        return "no identities" in result.out

    assert not reaches() and reaches("--git-ssh")
    box.policy("capabilities: {git_ssh: true}")
    assert reaches() and not reaches("--no-git-ssh")


def test_the_kernel_features_that_are_off_inside(box):
    script = """
        import ctypes, os, platform
        libc = ctypes.CDLL(None, use_errno=True)
        keyctl, perf = {"x86_64": (250, 298), "aarch64": (219, 241)}[platform.machine()]
        for call in (425, keyctl, perf):  # Each gets arguments that are plainly wrong.
            libc.syscall(call, *[ctypes.c_long(-1)] * 5)
            print(ctypes.get_errno() in (1, 38))
    """
    if "False" not in box.run(python(script)).ok():
        pytest.skip("this machine refuses them outside too")
    assert box.run(["agentjail", "run", "--", *python(script)]).ok().split() == ["True"] * 3
    box.refused("unshare -rm mount -t tmpfs none /mnt")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, variable, state",
    [
        ("codex", "CODEX_HOME", "."),
        ("copilot", "COPILOT_HOME", "."),
        ("gemini", "GEMINI_CLI_HOME", ".gemini"),
    ],
)
def test_each_agent_works_and_is_hooked_with_its_state_moved(box, name, variable, state):
    moved = box.mkdir("~/moved")
    quiet = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    if name == "gemini":
        box.write(moved / ".gemini/settings.json", json.dumps(quiet))
    model = run_agent(box, name, [FORCE_PUSH], env={variable: str(moved)})
    assert "no-git-push-force" in model.results()[0]
    wait_for_exit(box)
    kept = [file for file in (moved / state).rglob("*.json*") if b"--force" in file.read_bytes()]
    assert kept and not any(box.path(f"~/.{name}").rglob("*.jsonl"))


@pytest.mark.parametrize(
    "command",
    [
        "claude --bare",
        "claude --safe-mode",
        "codex --disable hooks",
        "codex -c hooks.PreToolUse=[]",
        "codex --remote ws://127.0.0.1:1",
    ],
)
def test_a_flag_that_would_switch_the_hook_off_stops_the_launch(box, command):
    stand_in(box, command.split()[0], "echo ran")
    result = box.run(["agentjail", *shlex.split(command)])
    assert (result.status, result.out) == (1, "") and "hook" in result.err


def test_copilot_keeps_its_own_token_only(box):
    stand_in(box, "copilot", 'echo "${COPILOT_GITHUB_TOKEN:+set}:$GH_TOKEN"')
    env = {"COPILOT_GITHUB_TOKEN": "ghp_" + "a1" * 18, "GH_TOKEN": "ghp_" + "b2" * 18}
    assert box.run(["agentjail", "copilot"], env=env).ok() == "set:\n"


def test_a_conversation_that_the_arguments_choose_is_not_overridden(box):
    stand_in(box, "claude", 'echo "$@"')
    launch = ["agentjail", "claude", "--session", "try"]
    box.run(launch).ok()
    for flag in ("--resume", "--session-id"):
        words = box.run([*launch, flag, "chosen"]).ok().split()
        assert words[-2:] == [flag, "chosen"]
        assert sum(w.startswith(("--resume", "--session-id", "--continue")) for w in words) == 1


def test_of_a_sha256_repository_the_files_come_back(box):
    box.cwd = box.mkdir("~/other")
    box.sh("git init -q --object-format=sha256; echo 1 >a; git add a; git commit -qm 1").ok()
    work(box, "echo 2 >a; git commit -qam 2")
    result = session(box, "apply", "try")
    assert box.read("a") == "2\n" and "commit" in result.out + result.err
    box.sh("git fsck").ok()


@pytest.mark.parametrize(
    "setup", ["update-index --split-index", "sparse-checkout set --sparse-index d"]
)
def test_an_index_that_cannot_be_written_refuses_an_apply_and_stays_whole(box, setup):
    box.sh(f"mkdir d e; touch d/a e/a; git add -A; git commit -qm more; git {setup}").ok()
    work(box, "echo 2 >README.md; git commit -qam 2")
    result = session(box, "apply", "try")
    assert result.status == 1 and "index" in result.err
    assert box.read("README.md") == "hello\n" and box.sh("git status --short").ok() == ""


def test_a_bypass_gets_no_module_from_the_project_and_relays_each_signal(box):
    names = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"]
    script = f"""
        import os, signal
        wanted = [signal.Signals["SIG" + name] for name in {names}]
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        print(os.environ["PYTHONPATH"])
        for _ in wanted:
            print(signal.sigwait(wanted).name[3:])
    """
    argv = ["agentjail", "run", "--", "agentjail", "bypass", "--reason", "r", "--", *python(script)]
    caller = box.spawn(argv, env={"PYTHONPATH": f"{box.project}:/usr/lib"})
    answer(box)
    assert caller.stdout.readline() == "/usr/lib\n"
    for name in names:
        caller.send_signal(signal.Signals["SIG" + name])
        assert caller.stdout.readline() == name + "\n"
    finish(caller).ok()


def test_permish_exits_as_its_pages_say_for_a_missing_command(box):
    assert box.run(["permish", "--", "no-such-program"]).status == 1
    assert box.run(["permish", "--full", "--", "no-such-program"]).status == 127


def test_the_daemon_answers_for_its_version_and_usage(box):
    version = box.run(["agentjail-daemon", "--version"]).ok().split()[1]
    assert not box.path("~/.agentjail").exists()
    assert box.run(["agentjail-daemon", "--bogus"]).status == 2
    assert box.status()["daemon"]["version"] == version


def test_a_sandbox_that_is_made_to_wait_is_recorded(box):
    daemon.start_flood(box, "calls")
    wait_until(lambda: box.ctl("audit", "--rule", "daemon/throttled").ok(), "the row", 90)


def test_what_protecting_gits_configuration_costs_and_the_grant_that_lifts_it(box):
    box.sh("git init -q --bare server.git; git remote add origin server.git; git branch old").ok()
    for command in (
        "config a.b c",
        "remote add other x",
        "sparse-checkout set d",
        "worktree add ../w",
    ):
        assert box.shield(f"git {command}").status != 0, command
    box.shield("git push -qu origin main; git branch -m old new || true").ok()
    box.sh("git rev-parse new origin/main; ! git rev-parse @{upstream}").ok()

    box.write(".env", "A=1\n")
    assert box.shield("git clean -fq .env").status != 0 and box.path(".env").exists()
    box.write(".git/info/exclude", ".env\nserver.git\n")
    box.shield("touch new; git stash -uq; git stash pop -q").ok()

    box.ctl("allow", "write", ".git/config").ok()
    box.shield("git config a.b c; git remote add other x; git push -qu origin main").ok()
    assert (
        box.sh("git config a.b; git rev-parse --abbrev-ref @{upstream}").ok() == "c\norigin/main\n"
    )


def test_with_net_permish_has_each_download_cache_in_memory(box):
    caches = [".npm", "go/pkg", ".m2/repository", ".cargo/registry", ".cargo/git"]
    script = "cd; for cache; do mkdir -p $cache; touch $cache/new; done"
    box.run(["permish", "--net", "--", *bash(script, *caches)]).ok()
    assert not list(box.home.rglob("new"))
