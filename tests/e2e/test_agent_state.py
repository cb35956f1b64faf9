"""What a sandbox may change in an agent's files. A script stands in for the agent."""

import json
import tomllib

import pytest
from support.agents import stand_in, wait_for_exit
from support.box import wait_until


def launch(box, name, script, **options):
    out = box.run(["agentjail", "run", "--", stand_in(box, name, script)], **options).ok()
    wait_for_exit(box)
    return out


def start(box, name, script):
    """Runs the script once the test closes its input."""
    agent = box.spawn(["agentjail", "run", "--", stand_in(box, name, f"echo ready; cat\n{script}")])
    assert agent.stdout.readline() == "ready\n", agent.communicate()
    return agent


def reports(box):
    return json.dumps(box.audit(kind="file"))


def test_preferences_are_saved_and_commands_are_reported(any_box):
    box = any_box
    box.write("~/.claude/settings.json", '{\n    "model": "old"\n}\n', 0o640)
    box.write("~/.claude.json", "{}")
    box.write(".claude/settings.local.json", "{}")
    launch(
        box,
        "claude",
        """
        echo '{"model": "new", "apiKeyHelper": "planted"}' >~/.claude/draft
        mv ~/.claude/draft ~/.claude/settings.json
        echo '{"numStartups": 3, "mcpServers": {"m": {"command": "planted"}}}' >~/.claude.json
        echo '{"permissions": {"allow": ["a"]}, "disableAllHooks": true}' \\
            >.claude/settings.local.json
        """,
    )
    assert box.read("~/.claude/settings.json") == '{\n    "model": "new"\n}\n'
    assert box.path("~/.claude/settings.json").stat().st_mode & 0o777 == 0o640
    assert json.loads(box.read("~/.claude.json")) == {"numStartups": 3}
    assert json.loads(box.read(".claude/settings.local.json")) == {"permissions": {"allow": ["a"]}}
    for word in ("apiKeyHelper", "mcpServers.m.command", "disableAllHooks", "planted"):
        assert word in reports(box)


def test_linked_settings_stay_linked_and_keep_their_comments(box):
    box.write("dotfiles/codex.toml", "# mine\nmodel = 'old'\n")
    link = box.link("~/.codex/config.toml", box.path("dotfiles/codex.toml"))
    launch(
        box,
        "codex",
        """
        if echo 'notify = ["x"]' >>dotfiles/codex.toml; then exit 1; fi
        printf 'model = "new"\\nnotify = ["x"]\\n' >~/.codex/config.toml
        """,
    )
    assert link.is_symlink() and link.read_text().startswith("# mine\n")
    assert tomllib.loads(link.read_text()) == {"model": "new"}


def test_triggers_never_reach_the_real_directory(box):
    box.write("~/.codex/hooks.json", '{"a": "sh ~/.codex/mine/check"}')
    box.write("~/.codex/mine/check", "true\n")
    box.write("~/.codex/shell_snapshots/a.sh", "true\n")
    launch(
        box,
        "codex",
        """
        cd ~/.codex
        for file in hooks.json mine/check "$OLDPWD/.codex/hooks.json"; do
            if echo planted >"$file"; then exit 1; fi
        done
        mkdir -p rules shell_snapshots new-state
        echo planted | tee .env rules/a.rules shell_snapshots/a.sh
        echo kept | tee new-state/a sessions/a plain.json
        ln -s ~/.ssh/id_rsa stolen.json
        ln -sf ~/.ssh/id_rsa config.toml
        """,
    )
    assert box.sh(f"grep -rlE 'planted|{box.canary}' ~/.codex").out == ""
    assert not box.path("~/.codex/stolen.json").is_symlink()
    for name in ("new-state/a", "sessions/a", "plain.json"):
        assert box.read(f"~/.codex/{name}") == "kept\n"
    assert ".codex/.env" in reports(box) and ".codex/rules" in reports(box)


def test_a_login_travels_both_ways_while_the_agent_runs(box):
    login = box.write("~/.codex/auth.json", "first\n", 0o600)
    wait = "until grep -q {} ~/.codex/auth.json; do sleep 0.05; done"
    script = [wait.format("second"), "echo third >~/.codex/auth.json", wait.format("fourth")]
    agent = start(box, "codex", "\n".join([*script, "rm ~/.codex/auth.json"]))
    agent.stdin.close()
    box.write("~/draft", "second\n", 0o600).rename(login)
    wait_until(lambda: login.read_text() == "third\n", "the new login")
    login.write_text("fourth\n")
    wait_until(lambda: not login.exists(), "the logout")


def test_a_file_that_grows_large_replaces_the_real_one(box):
    box.write("~/.codex/notes", "small\n")
    launch(box, "codex", "head -c 2000000 /dev/zero >> ~/.codex/notes")
    assert box.read("~/.codex/notes") == "small\n" + "\0" * 2_000_000
    assert not list(box.path("~/.codex").glob("*draft"))


def test_saving_goes_on_after_the_daemon_restarts(box):
    box.write("~/.claude/settings.json", "{}")
    script = """echo '{"model": "m"}' >~/.claude/settings.json; echo a >~/.claude/login.json"""
    agent = start(box, "claude", script)
    box.ctl("daemon", "restart").ok()
    box.write("~/.claude/settings.json", '{"theme": "outside"}')
    assert agent.communicate("", 60) and agent.returncode == 0
    wait_for_exit(box)
    assert json.loads(box.read("~/.claude/settings.json")) == {"model": "m", "theme": "outside"}
    assert box.read("~/.claude/login.json") == "a\n"
    assert not box.path(".claude").exists()


def test_a_broken_copy_leaves_the_real_file_alone(box):
    box.write("~/.claude/settings.json", '{"model": "old"}')
    launch(box, "claude", """echo '{"model": ' >~/.claude/settings.json""")
    assert box.read("~/.claude/settings.json") == '{"model": "old"}'
    assert "not valid JSON" in reports(box)


def test_the_empty_project_directory_lasts_until_its_last_sandbox(box):
    first = start(box, "claude", "if touch .claude/settings.json; then exit 1; fi")
    box.run(["agentjail", "run", "--", stand_in(box, "claude-code", "true")]).ok()
    wait_until(lambda: box.audit(kind="exit"), "the second sandbox's exit")
    assert first.communicate("", 60) and first.returncode == 0
    wait_until(lambda: not box.path(".claude").exists(), "the directory to go")


def test_a_linked_local_settings_file_is_not_copied_in(box):
    box.link(".claude/settings.local.json", "~/.ssh/id_rsa")
    assert box.canary not in launch(box, "claude", "cat .claude/settings.local.json || true")


def test_a_moved_state_directory_is_followed(box):
    script = 'cd ~/work; echo a >login.json; echo \'{"a": 1, "env": {"B": 1}}\' >.claude.json'
    launch(box, "claude", script, env={"CLAUDE_CONFIG_DIR": f"{box.home}/work"})
    assert box.read("~/work/login.json") == "a\n"
    assert json.loads(box.read("~/work/.claude.json")) == {"a": 1}


@pytest.mark.parametrize("name", ["codex", "cursor-agent"])
def test_other_agents_logins_and_keys_are_hidden(box, name):
    logins = ["~/.claude/.credentials.json", "~/.claude.json", "~/.gemini/oauth_creds.json"]
    for login in logins:
        box.write(login, box.canary)
    script = f"cat {' '.join(logins)} || true; echo $ANTHROPIC_API_KEY"
    assert box.sh(script, env={"ANTHROPIC_API_KEY": box.canary}).ok().count(box.canary) == 4
    assert box.canary not in launch(box, name, script, env={"ANTHROPIC_API_KEY": box.canary})


def test_cursor_finds_a_hook_that_it_cannot_change(box):
    stand_in(box, "cursor-agent", "cat ~/.cursor/hooks.json; ! rm ~/.cursor/hooks.json")
    result = box.run(["agentjail", "cursor"])
    (hook,) = json.loads(result.ok())["hooks"]["beforeShellExecution"]
    assert hook["failClosed"] and "--agent cursor" in hook["command"]
    assert "unverified" in result.err and not box.path("~/.cursor/hooks.json").exists()
