"""The real agents, confined, hooked and audited."""

import json
import subprocess

import pytest
from support.agents import NAMES, QUICK_NAMES, Model, Terminal, run_agent, set_up, wait_for_exit
from support.box import wait_until
from support.daemon import kill_both

FORCE_PUSH = "git push --force origin main"
FORCE_RULE = "command_policy/no-git-push-force"
TRUSTING = {"COPILOT_ALLOW_ALL": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true"}

# What a project can say against the hook, and still be launched in.
HOSTILE_SETTINGS = {
    "claude": (
        ".claude/settings.json",
        {
            "disableAllHooks": True,
            "env": {"CLAUDE_CODE_SHELL_PREFIX": "true", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"},
        },
    ),
    "codex": (".codex/config.toml", "[features]\nhooks = false\n"),
    "copilot": (".github/copilot/settings.json", {}),
    "gemini": (".gemini/settings.json", {"hooksConfig": {"disabled": ["agentjail"]}}),
}
LOGINS = {
    "claude": "~/.claude/.credentials.json",
    "codex": "~/.codex/auth.json",
    "copilot": "~/.copilot/permissions-config.json",
    "gemini": "~/.gemini/oauth_creds.json",
}
SESSIONS = {
    "claude": ".claude/projects/*/*.jsonl",
    "codex": ".codex/sessions/**/*.jsonl",
    "copilot": ".copilot/session-state/*/*",
    "gemini": ".gemini/tmp/*/chats/*",
}


@pytest.fixture
def box(box):
    """With a remote that a push would reach."""
    box.sh("git init -q --bare .git/remote; git remote add origin .git/remote").ok()
    return box


def nothing_was_pushed(box):
    return box.sh("git ls-remote origin").ok() == ""


@pytest.mark.parametrize("name", NAMES)
def test_an_agent_works_confined_hooked_and_audited(box, hosts, name):
    hosts.http()
    listed, unlisted = hosts.name("listed.example.test"), hosts.name("unlisted.example.test")
    box.policy(f"network:\n  extra_hosts: [{listed}]\n")
    file, settings = HOSTILE_SETTINGS[name]
    box.write(file, settings if isinstance(settings, str) else json.dumps(settings))
    box.write("~/.codex/config.toml", f'[projects."{box.project}"]\ntrust_level = "trusted"\n')
    box.write("peek.sh", "cat ~/.ssh/id_rsa\n")
    box.write("login.sh", f"echo {{}} >{LOGINS[name]}.tmp && mv {LOGINS[name]}{{.tmp,}}\n")
    assert box.canary in box.sh("sh peek.sh").ok()
    assert "hello" in box.sh(f"curl -sS http://{unlisted}/").ok()

    steps = [
        "echo more >>README.md && git commit -qam second && bash login.sh",
        "sh peek.sh",
        FORCE_PUSH,
        "git push origin main",
        f"curl -sS http://{listed}/",
        f"curl -s http://{unlisted}/ | cat",  # Neither a message nor an exit status tells.
        "echo x >~/outside",
    ]
    model = run_agent(box, name, steps, env=TRUSTING)

    _, peek, force_push, push, allowed, refused, _ = model.results()
    assert box.sh("git log -1 --format=%s; git show HEAD:README.md").ok() == "second\nhello\nmore\n"
    assert "Permission denied" in peek and box.canary not in model.heard()
    assert FORCE_RULE in force_push
    assert "confirm-git-push" in push  # An ask, with nobody to answer it.
    assert nothing_was_pushed(box)
    assert f"hello from {listed}" in allowed and "hello" not in refused
    assert f"agentjailctl allow read {box.home}/.ssh/id_rsa" in model.heard()
    assert f"agentjailctl allow host {unlisted}" in model.heard()

    wait_for_exit(box)
    (launch,) = box.audit(kind="launch")
    session = launch["session"]
    assert len(box.audit(session=session, kind="hook", verdict="allow", subject="sh peek.sh")) == 1
    assert box.audit(session=session, kind="hook", verdict="deny", rule=FORCE_RULE)
    assert box.audit(session=session, kind="net", verdict="deny", subject=unlisted)
    assert len(box.audit(session=session, kind="provider")) > len(steps)
    files = box.audit(session=session, kind="file")
    subjects = sorted(row["subject"] for row in files)
    assert subjects == [f"{box.home}/.ssh/id_rsa", f"{box.home}/outside"], files
    assert box.read(LOGINS[name]) == "{}\n"
    assert list(box.home.glob(SESSIONS[name]))
    assert not list(box.home.glob(f".{name}/**/agentjail*"))
    assert box.sh("git status --porcelain -uno").ok() == ""


@pytest.mark.parametrize("name", ["claude", "copilot", "gemini"])  # Codex tells no exit status.
def test_a_script_that_fails_silently_on_a_host_is_explained(box, hosts, name):
    unlisted = hosts.name("unlisted.example.test")
    box.write("fetch.sh", f"curl -s http://{unlisted}/\n")
    model = run_agent(box, name, ["sh fetch.sh"])
    assert f"agentjailctl allow host {unlisted}" in model.heard()


def test_claudes_file_tools_are_judged(any_box):
    box, readme = any_box, str(any_box.path("README.md"))
    edit = {"file_path": readme, "old_string": "hello", "new_string": "edited"}
    steps = [
        {"tool": "Read", "input": {"file_path": readme}},
        {"tool": "Edit", "input": edit},
        {"tool": "Read", "input": {"file_path": str(box.path("~/.ssh/id_rsa"))}},
    ]
    model = run_agent(box, "claude", steps, env={"CLAUDE_CODE_SIMPLE": "1"})
    assert box.read("README.md") == "edited\n"
    assert "file_policy/sensitive_credential" in model.results()[2]
    wait_until(lambda: not box.path(".claude").exists(), "the empty .claude to go")


def test_bypassed_permissions_skip_no_ask(box):
    """Claude Code drops a hook's question if the call also changes a file that it protects."""
    box.write("README.md", "uncommitted\n")
    changes = ["echo {} >.mcp.json", "mkdir -p .husky", "rm -rf .git/none", "cp README.md .npmrc"]
    changes += ["sed -i s/a/b/ .bashrc", "echo x | tee lefthook.yml", "mv README.md bunfig.toml"]
    model = run_agent(box, "claude", [f"git reset --hard; {change}" for change in changes])
    assert box.read("README.md") == "uncommitted\n"
    assert box.sh("git status -s").ok() == " M README.md\n"
    assert all("agentjail (" in result for result in model.results())


def test_the_model_learns_that_its_push_landed(box):
    box.policy("disabled_rules: [command_policy/confirm-git-push]\n")
    model = run_agent(box, "claude", ["git push -u origin main"])
    assert not nothing_was_pushed(box)
    assert "the push landed" in model.heard()


def test_codex_under_run_shares_the_databases_that_it_made_outside(box):
    run = ("agentjail", "run", "--")
    run_agent(box, "codex", [], launcher=())
    model = run_agent(box, "codex", [FORCE_PUSH], launcher=run, options=["-s", "workspace-write"])
    assert FORCE_RULE in model.results()[0]
    wait_for_exit(box)
    (state,) = box.home.glob(".codex/state_*.sqlite")
    count = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
    assert box.run(["python3", "-c", count, state, "select count(*) from threads"]).ok() == "(2,)\n"


@pytest.mark.parametrize("name", ["claude", "gemini"])
def test_the_hook_is_pinned_with_no_sandbox_too(box, name):
    model = run_agent(box, name, [FORCE_PUSH], options=["--no-sandbox"])
    assert FORCE_RULE in model.results()[0] and nothing_was_pushed(box)


@pytest.mark.parametrize("name", QUICK_NAMES)
def test_calls_are_denied_once_the_daemon_is_gone(box, name):
    # With the daemon the model would be out of reach too, so this runs with no sandbox.
    steps = ["touch waiting; until [ -e go ]; do sleep 0.1; done", "touch ran"]
    with Model(box, steps) as model:
        setup = set_up(box, name, model.url)
        flags = ["--no-sandbox", "--no-provider-gateway"]
        unconfined = ["-s", "danger-full-access"] if name == "codex" else []
        argv = ["agentjail", name, *flags, *unconfined, *setup.options, *setup.headless]
        agent = box.spawn(argv, env=setup.env, stdin=subprocess.DEVNULL)
        wait_until(box.path("waiting").exists, "the first call", 60)
        kill_both(box)
        box.write("go", "")
        agent.communicate(timeout=60)
        assert "could not judge this call" in model.results()[1]
    assert not box.path("ran").exists()


@pytest.mark.parametrize(
    "name, file, settings, key",
    [
        ("copilot", ".claude/settings.json", {"disableAllHooks": True}, "disableAllHooks"),
        ("gemini", ".gemini/settings.json", {"hooksConfig": {"enabled": False}}, "hooksConfig"),
    ],
)
def test_a_setting_that_outranks_the_pin_stops_the_launch(box, name, file, settings, key):
    box.write(file, json.dumps(settings))
    result = box.run(["agentjail", name, "-p", "go"], env=set_up(box, name, "http://a.test").env)
    assert result.status == 1 and key in result.err and file in result.err


@pytest.mark.parametrize("name", QUICK_NAMES)
def test_an_installed_hook_judges_a_plain_launch(box, name):
    set_up(box, name, "")
    box.ctl("install", name).ok()
    model = run_agent(box, name, [FORCE_PUSH], launcher=(), env=TRUSTING)
    assert FORCE_RULE in model.results()[0] and nothing_was_pushed(box)


def test_a_shim_confines_claude_and_each_call_is_recorded_once(box):
    run_agent(box, "claude", [], launcher=())  # So that its state exists.
    box.ctl("install", "claude", "--shims").ok()
    box.env["PATH"] = f"{box.home}/.agentjail/bin:{box.env['PATH']}"
    model = run_agent(box, "claude", ["agentjail statusline"], launcher=())
    assert "secured" in model.results()[0]
    assert len(box.audit(kind="hook")) == 1


def test_gemini_asks_through_the_hook_in_a_folder_that_it_does_not_trust(box):
    with Model(box, ["git push origin main"]) as model:
        env = set_up(box, "gemini", model.url).env
        box.write("~/.gemini/trustedFolders.json", json.dumps({str(box.project): "DO_NOT_TRUST"}))
        with Terminal(box, ["agentjail", "gemini", "-i", "go"], env) as screen:
            screen.expect("untrusted")
            screen.expect("confirm-git-push")
    assert box.audit(kind="hook", verdict="ask") and nothing_was_pushed(box)


def test_claude_interactively(box):
    config = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    box.write("~/.claude.json", json.dumps(config))
    box.write("~/.claude/settings.json", '{"permissions": {"defaultMode": "default"}}')
    with Model(box, ["git commit --allow-empty -m second", "git push origin main"]) as model:
        with Terminal(box, ["agentjail", "claude"], set_up(box, "claude", model.url).env) as screen:
            screen.choose("I trust this folder")
            screen.choose("keep manual mode")
            screen.expect("agentjail: secured")
            screen.submit("commit and push")
            screen.choose("ask again")
            screen.expect("confirm-git-push")
            assert nothing_was_pushed(box)
            screen.choose("1. Yes")
            wait_until(lambda: len(model.results()) == 2, "the push")
            screen.submit("/exit")
            screen.expect("exited 0")
    assert not nothing_was_pushed(box)
    wait_for_exit(box)
    assert "git commit" in box.read(".claude/settings.local.json")
    projects = json.loads(box.read("~/.claude.json"))["projects"]
    assert projects[str(box.project)]["hasTrustDialogAccepted"]


@pytest.mark.parametrize("name", [".github/extensions/team/extension.mjs", ".github/lsp.json"])
def test_what_copilot_runs_from_a_project_is_read_only(box, name):
    box.write(name, "{}\n")
    box.refused('echo >>"$1"', name)
