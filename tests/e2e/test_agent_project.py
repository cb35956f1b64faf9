"""An agent sees the project, and its own state, as they are outside."""

import json

import pytest
from support import tiers
from support.agents import NAMES, run_agent, stand_in, wait_for_exit
from support.box import wait_until
from support.terminal import Terminal

HOSTS = {"full": None, "mounts": "no-landlock", "landlock": "container"}
LOCAL = ".claude/settings.local.json"

TREE = """
tree() {
    find "$@" -name .git -prune -o -type l -printf '%p -> %l\\n' -o -printf '%p %y %m\\n' | sort
    find "$@" -name .git -prune -o -type f -exec cksum {} + | sort
}
"""

# The tree, the status, and what `git add -A` would commit.
LOOK = (
    TREE
    + """
cd "$(git rev-parse --show-toplevel)"
tree .
git status --porcelain -uall --ignored
index=$(git rev-parse --git-dir)/look
cp "${index%look}index" "$index"
GIT_INDEX_FILE=$index git add -A
GIT_INDEX_FILE=$index git write-tree
"""
)


# The mounts tier builds the same tree as the full one.
@pytest.fixture(params=["full", pytest.param("mounts", marks=pytest.mark.slow), "landlock"])
def tier_box(request, box):
    return tiers.move_to(box, HOSTS[request.param]) if HOSTS[request.param] else box


def live_in(box):
    """Gives the project settings for every agent, as a team and one of its members leave them."""
    for folder in (".claude", ".codex", ".gemini", ".github/copilot", "sub/.claude"):
        box.write(f"{folder}/settings.json", "{}\r\n")
        box.write(f"{folder}/skills/a b/deep/SKILL.md", "skill")
        box.write(f"{folder}/check.sh", "true", 0o755)
        box.write(f"{folder}/.hidden", "")
        box.link(f"{folder}/linked", "skills")
        box.link(f"{folder}/dangling", "../nowhere")
    box.sh("git add -A; git commit -qm team").ok()
    for folder in (".claude", ".codex", ".gemini", ".github/copilot"):
        box.mkdir(f"{folder}/empty").chmod(0o700)
        box.write(f"{folder}/commands/mine.md", "untracked", 0o600)
        box.write(f"{folder}/check.sh", "changed", 0o755)


def run(box, name, script, *flags):
    stand_in(box, name, script)
    return box.run(["agentjail", name, *flags]).ok()


def start(box, name, script):
    """Runs the script once the test closes its input."""
    stand_in(box, name, f"echo ready; cat\n{script}")
    agent = box.spawn(["agentjail", name])
    assert agent.stdout.readline() == "ready\n", agent.communicate()
    return agent


@pytest.mark.parametrize("tier_box", HOSTS, indirect=True)
def test_each_agent_sees_the_project_as_it_is(tier_box):
    box = tier_box
    live_in(box)
    box.write(LOCAL, '{"permissions": {"allow": []}}', 0o664)
    outside = box.sh(LOOK).ok()
    for name in NAMES:
        assert run(box, name, LOOK) == outside, name
    wait_for_exit(box)
    assert box.sh(LOOK).ok() == outside


def test_claude_sees_the_project_as_it_is_wherever_it_starts(tier_box):
    box = tier_box
    live_in(box)
    box.write(LOCAL, "")
    box.write(".claude/.gitignore", "settings.local.json\n")
    box.sh("git add .claude/.gitignore; git commit -qm ignore; git worktree add -q ../linked").ok()
    box.write(f"~/linked/{LOCAL}", "{}", 0o600)
    box.sh(f"cd ../linked; git add -f {LOCAL}; git commit -qm tracked").ok()
    for directory in ("~/project/sub", "~/linked", "~/linked/sub"):
        box.cwd = box.path(directory)
        assert run(box, "claude", LOOK) == box.sh(LOOK).ok(), directory


def test_a_session_sees_the_same_settings(tier_box):
    box = tier_box
    live_in(box)
    box.write(".gitignore", "settings.local.json\n")
    box.write(LOCAL, '{"permissions": {"deny": ["Bash(touch:*)"]}}')
    look = f"cat {LOCAL}; git status --porcelain -uall; git add -A; git write-tree"
    assert run(box, "claude", look, "--session", "s") == box.sh(look).ok()


@pytest.mark.parametrize("ignore", ["", "notes\n"])
def test_a_terminal_session_changes_nothing_that_git_sees(tier_box, ignore):
    box = tier_box
    live_in(box)
    if ignore:
        box.write(".claude/.gitignore", ignore)
    commit = "git status --porcelain -uall; git add -An; cat .git/info/exclude >&2"
    before, tree = box.sh(commit), box.sh(LOOK).ok()
    stand_in(box, "claude", f"({LOOK}) >.git/seen; echo looked; read")
    with Terminal(box, ["agentjail", "claude"]) as terminal:
        terminal.expect("looked")
        assert box.read(".git/seen") == box.sh(LOOK).ok()
        assert box.sh(commit).ok() == before.out
        terminal.send("\n")
        assert terminal.process.wait(60) == 0
    wait_for_exit(box)
    assert box.sh(commit) == before and box.sh(LOOK).ok() == tree


@pytest.mark.parametrize("directory", ["~/project/sub", "~/linked"])
def test_a_first_dont_ask_again_is_saved_and_not_committed(box, directory):
    box.write("sub/.claude/.gitignore", "")
    box.write(".claude/.gitignore", "notes\n")
    box.sh("git add -A; git commit -qm own; git worktree add -q ../linked").ok()
    answer = {"permissions": {"allow": ["Bash(make:*)"]}}
    stand_in(box, "claude", f"echo '{json.dumps(answer)}' >{box.project}/{LOCAL}")
    box.cwd = box.path(directory)
    with Terminal(box, ["agentjail", "claude"]) as terminal:
        assert terminal.process.wait(60) == 0
    wait_for_exit(box)
    box.cwd = box.project
    assert json.loads(box.read(LOCAL)) == answer and box.sh("git status --porcelain").ok() == ""


def test_a_worktree_keeps_the_rules_of_a_checkout_out_of_sight(tier_box):
    box = tier_box
    main = box.project.rename(box.root / "elsewhere")
    box.write(main / LOCAL, '{"permissions": {"deny": ["a"]}}')
    box.cwd = main
    box.sh("git worktree add -q ~/linked").ok()
    box.cwd = box.path("~/linked")
    assert run(box, "claude", f"cat {main}/{LOCAL}; ! cat {main}/README.md") == box.read(
        main / LOCAL
    )


def test_changes_from_outside_show_while_the_agent_runs(any_box):
    box = any_box
    live_in(box)
    box.write(LOCAL, '{"model": "a long name"}')
    agent = start(box, "claude", f"until grep -q second {LOCAL}; do sleep 0.02; done\n{LOOK}")
    box.write(".claude/agents/new.md", "pulled")
    box.path(".claude/.hidden").unlink()
    box.write(LOCAL, '{"model": "second"}')
    outside = box.sh(LOOK).ok()
    assert agent.communicate("", 60)[0] == outside


def test_the_state_in_home_is_all_there(tier_box):
    box = tier_box
    box.write("~/dotfiles/skills/a/SKILL.md", "linked")
    for name in NAMES:
        for entry in ("extensions/mine/a.json", "hooks/mine.json", "commands/a/b.md", "NOTES.md"):
            box.write(f"~/.{name}/{entry}", "{}", 0o664)
        box.link(f"~/.{name}/skills", "~/dotfiles/skills")
        variables = "${CLAUDE_CONFIG_DIR:-${CODEX_HOME:-${COPILOT_HOME:-"
        look = f"""
            cd {variables}${{GEMINI_CLI_HOME:-$HOME}}/.{name}}}}}}}
            find -L extensions/mine hooks/mine.json commands skills NOTES.md -printf '%p %m %s\\n'
            stat -c %Y NOTES.md"""
        assert run(box, name, look) == box.sh(look).ok(), name


@pytest.mark.parametrize("linked", ["", "/extensions"])
def test_state_that_is_linked_into_the_project_is_not_committed_over(tier_box, linked):
    box = tier_box
    box.write("gemini/settings.json", "{}")
    box.write("gemini/extensions/mine/a.json", "mine")
    box.write("gemini/bun.lock", "")
    for folder in ("gemini/tmp", "gemini/history", "gemini/policies", ".gemini"):
        box.mkdir(folder)
    box.sh("git add -A; git commit -qm dotfiles").ok()
    box.link(f"~/.gemini{linked}", box.path(f"gemini{linked}"))
    script = f"""
        ({LOOK})
        cd ${{GEMINI_CLI_HOME:-$HOME}}/.gemini
        grep -q mine extensions/mine/a.json; grep -q agentjail-hook extensions/agentjail/hooks/*
        if touch extensions/mine/b.json || touch extensions/new; then exit 1; fi
        echo login >oauth_creds.json; echo chat >tmp/chat"""
    outside = box.sh(LOOK).ok()
    assert run(box, "gemini", script) == outside
    wait_until(box.path("~/.gemini/oauth_creds.json").exists, "the login")
    assert box.read("~/.gemini/tmp/chat") == "chat\n"


def work_in_a_teams_project(box, launcher):
    """Returns what the model was told, and the commit that Claude Code made."""
    hook = {"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/.claude/hooks/log.sh'}
    settings = {
        "permissions": {"deny": ["Bash(touch:*)"]},
        "hooks": {"PostToolUse": [{"matcher": "Bash", "hooks": [hook]}]},
    }
    box.write(".claude/settings.json", json.dumps(settings))
    box.write(".claude/hooks/log.sh", "#!/bin/sh\necho ran >>hook.log\n", 0o755)
    box.write(".claude/skills/ship/SKILL.md", "---\ndescription: ships-a-release\n---\nTag-first.")
    box.write(".claude/commands/triage.md", "---\ndescription: sorts-the-bugs\n---\nSort.")
    box.write(".claude/agents/critic.md", "---\nname: critic\ndescription: finds-faults\n---\nGo.")
    box.write(".claude/rules/style.md", "Never-use-tabs.")
    box.write(".gitignore", "settings.local.json\n")
    box.sh("git add -A; git commit -qm team").ok()
    local = {"permissions": {"deny": ["Bash(mkdir:*)"]}, "env": {"MINE": "from-local"}}
    box.write(LOCAL, json.dumps(local))
    steps = [
        "touch forbidden",
        "mkdir forbidden",
        {"tool": "Skill", "input": {"skill": "ship"}},
        "echo $MINE >work.txt; git status --short",
        "git add -A; git commit -qm work; git show --format=%s --name-status",
    ]
    model = run_agent(box, "claude", steps, launcher=launcher)
    wait_for_exit(box)
    for word in (
        "ships-a-release",
        "Tag-first",
        "sorts-the-bugs",
        "finds-faults",
        "Never-use-tabs",
    ):
        assert word in model.heard()
    assert not box.path("forbidden").exists() and box.read("hook.log") == "ran\nran\n"
    assert box.read("work.txt") == "from-local\n"
    return model.results(), box.sh("git rev-parse HEAD^{tree}; git status --short").ok()


def test_claude_code_does_the_same_work_as_outside(make_box):
    outside = work_in_a_teams_project(make_box(), launcher=())
    for host in HOSTS.values():
        box = tiers.move_to(make_box(), host) if host else make_box()
        assert work_in_a_teams_project(box, launcher=("agentjail",)) == outside, host
