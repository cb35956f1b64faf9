"""A local session works on its own copy, at the project's usual path."""

import json
import os
import tarfile
from pathlib import Path

import pytest
from support import machine
from support.agents import QUICK_NAMES, Model, set_up
from support.box import bash, is_alive, wait_until
from support.sessions import copy_of, diff, listed, session, snapshot, statuses, work

FIXTURES = Path(__file__).with_name("fixtures")


def test_the_copy_is_whole_and_the_project_is_untouched(any_box):
    box = any_box
    box.sh(
        """
        echo build/ > .gitignore; mkdir build empty; echo o > build/out; echo new > untracked
        echo dirty >> README.md; ln -s README.md link; echo '#!/bin/sh' > tool; chmod 750 tool
        truncate -s 64M sparse; mkfifo pipe; touch -d 2001-02-03 tool
        """
    ).ok()
    before = snapshot(box.project, with_git=True)
    look = "pwd; git --no-optional-locks status --short; stat -c '%a %Y %b' tool sparse"
    assert work(box, look) == box.sh(look).ok()
    assert snapshot(copy_of(box)) == {k: v for k, v in snapshot(box.project).items() if k != "pipe"}

    work(box, 'echo mine > "$1/README.md"; rm -r sparse build; git commit -qam in', box.project)
    assert snapshot(box.project, with_git=True) == before
    box.write("later", "only outside\n")
    assert work(box, "cat README.md; git log -1 --format=%s; test ! -e later") == "mine\nin\n"


def test_many_run_side_by_side_and_cannot_see_each_other(box):
    script = 'echo "$1" > who; read _; cat who; ! ls ~/.agentjail/sessions'
    names = [f"s{number}" for number in range(10)]
    running = [box.start_shield(script, name, flags=["--session", name]) for name in names]
    assert {name: row["state"] for name, row in listed(box).items()} == dict.fromkeys(
        names, "active"
    )
    for name, process in zip(names, running):
        assert process.communicate("\n")[0] == name + "\n" and process.returncode == 0
    assert {row["state"] for row in listed(box).values()} == {"stopped"}
    assert not box.path("who").exists()


def test_stop_resume_usage_audit_and_delete(box):
    box.mkdir("deep")
    script = 'echo "$COLOUR $PWD" >> ../runs; echo up; test -e ../done || exec sleep 600'
    launch = ["agentjail", "run", "--session=try", "--", *bash(script)]
    process = box.spawn(launch, env={"COLOUR": "green"}, cwd=box.project / "deep")
    assert process.stdout.readline() == "up\n"
    taken = box.shield("true", flags=["--session", "try"])
    assert taken.status == 1 and "already active" in taken.err and "session stop try" in taken.err
    assert session(box, "stop", "try").ok() == "try is stopped\n" and process.wait(30) == -15

    box.write(copy_of(box) / "done", "")
    assert session(box, "resume", "try", cwd=box.home, env={"COLOUR": "red"}).ok() == "up\n"
    assert work(box, "cat runs; echo $COLOUR") == f"green {box.project}/deep\n" * 2 + "green\n"
    assert session(box, "resume", "try", "--", "sh", "-c", "exit 7").status == 7

    box.shield("true").ok()
    rows = box.ctl("audit", "--json", "--kind", "launch", "--verdict=allow", "--session", "try")
    assert len({json.loads(row)["session"] for row in rows.ok().splitlines()}) == 4
    usage = json.loads(session(box, "usage", "--json", "try").ok())
    assert 0 < usage["compute_seconds"] < 600 and usage["stored_bytes"] > 10_000

    declined = session(box, "delete", "try", input="n\n")
    assert declined.status == 1 and "2 changed files" in declined.err and "try" in listed(box)
    work(box, "mkdir -p $(printf 'd/%.0s' {1..200}) shut; touch shut/in; chmod 0 shut")
    session(box, "delete", "try", input="y\n").ok()
    assert listed(box) == {} and not os.listdir(box.path("~/.agentjail/sessions"))


def test_detached_tasks_have_logs_that_cannot_drive_a_terminal(box):
    script = r"printf 'a\033]0;x\a\tb\n'; until [ -e go ]; do sleep 0.05; done; echo end >&2"
    name = box.shield(script, flags=["--detach"]).ok().strip()
    assert listed(box)[name]["state"] == "active"
    follower = box.spawn(["agentjailctl", "session", "logs", "-f", name])
    box.write(copy_of(box, name) / "go", "")
    out = follower.communicate(timeout=60)[0]
    assert out.endswith("\tb\nend\n") and "\033" not in out and "\a" not in out

    box.shield("trap '' TERM; sleep 600", flags=["--detach", "--session", name]).ok()
    pid = listed(box)[name]["pid"]
    session(box, "delete", "--yes", name).ok()
    assert not is_alive(pid)
    failed = box.run(["agentjail", "run", "--detach", "--", "no-such-program"])
    assert failed.status == 127 and "command not found" in failed.err
    assert not os.listdir(box.path("~/.agentjail/session-logs")) and listed(box) == {}


def test_no_secret_is_stored(box):
    token = "ghp_" + "a1B2" * 9
    box.policy("secrets:\n  env_passthrough: [PASSED]\n")
    secrets = {"MY_TOKEN": box.canary, "PASSED": box.canary, "PLAIN": token}
    secrets["DATABASE"] = f"postgres://me:{box.canary}@db/app"
    assert work(box, "echo $PASSED", token, env=secrets | {"KEPT": "yes"}) == box.canary + "\n"
    assert listed(box)["try"]["command"] == ""
    stored = b"".join(c or b"" for _, c in snapshot(copy_of(box).parent, with_git=True).values())
    assert b"KEPT=yes" in stored and box.canary.encode() not in stored
    assert token.encode() not in stored
    assert "give it again" in session(box, "resume", "try").err


def test_the_hook_why_and_the_guards_judge_the_copy(box):
    box.write(".vscode/tasks.json", "{}")
    work(box, "ln -s ~/.ssh/id_rsa innocent; echo A=1 > .env")
    event = {"hook_event_name": "PreToolUse", "cwd": str(box.project), "tool_name": "Read"}
    call = json.dumps(event | {"tool_input": {"file_path": str(box.project / "innocent")}})
    assert box.shield("agentjail-hook", input=call).status == 0
    assert box.shield("agentjail-hook", input=call, flags=["--session", "try"]).status == 2
    for question in (["read", "innocent"], ["write", ".env"]):
        assert box.ctl("why", *question).status == 0
        assert box.ctl("why", *question, "--session", "try").status == 1

    script = """
        for file in .git/config .git/hooks/pre-commit .vscode/tasks.json .env; do
          if echo x 2>/dev/null >> $file; then echo wrote $file; fi
        done
        echo /tmp > .git/commondir
        while [ -e .git/commondir ]; do sleep 0.02; done
        echo quarantined; read _
        while test -w .vscode/tasks.json; do sleep 0.02; done
        permish -- cat .vscode/tasks.json
    """
    process = box.start_shield(script, flags=["--session", "try"])
    assert process.stdout.readline() == "quarantined\n"
    box.ctl("daemon", "restart").ok()
    assert listed(box)["try"]["state"] == "active"
    box.write(copy_of(box) / "draft", "replaced").rename(copy_of(box) / ".vscode/tasks.json")
    assert process.communicate("\n", 60)[0] == "replaced"
    assert box.read(".vscode/tasks.json") == "{}"


def test_an_approved_bypass_runs_in_the_copy(box):
    work(box, "echo 'touch made' > script")
    command = "agentjail bypass --reason test -- sh ./script"
    process = box.start_shield(command, flags=["--session", "try"])
    waiting = json.loads(wait_until(lambda: box.ctl("approvals", "--json").ok()))
    assert waiting["files"] == [str(box.project / "script")]
    box.ctl("approve", waiting["id"]).ok()
    assert process.wait(60) == 0
    assert (copy_of(box) / "made").exists() and not box.path("made").exists()


@pytest.mark.parametrize("name", QUICK_NAMES)
def test_each_session_keeps_its_own_conversation(box, name):
    def ask(session_name, prompt, steps=()):
        with Model(box, steps) as model:
            setup = set_up(box, name, model.url)
            launch = ["agentjail", name, "--session", session_name, *setup.options]
            box.run([*launch, setup.headless[0], prompt], env=setup.env).ok()
        return model.heard()

    ask("one", "aardvark", ["pwd > made"])
    if name == "claude":
        assert "aardvark" not in ask("two", "buffalo")
    heard = ask("one", "cheetah")
    assert "aardvark" in heard and "cheetah" in heard and "buffalo" not in heard
    assert statuses(diff(box, name="one")) == {"made": "added"}
    assert (copy_of(box, "one") / "made").read_text() == f"{box.project}\n"
    assert sorted(os.listdir(box.project)) == [".git", "README.md"]
    assert not any(file.read_text() for file in box.home.glob(f".{name}/**/*.jsonl"))


def test_without_mounts_it_runs_at_the_copys_own_path(box):
    box.write("sub/tool", "#!/bin/sh\npwd; touch made\n", 0o755)
    launch = ["agentjail", "run", "--no-sandbox", "--session", "try", "--", "./tool"]
    result = box.run(launch, cwd=box.project / "sub")
    assert result.ok() == f"{copy_of(box)}/sub\n" and "copy's own path" in result.err
    assert statuses(diff(box)) == {"sub/made": "added"} and not box.path("sub/made").exists()


def test_bad_and_taken_names_are_refused(box):
    for name in ["", "../x", "a/b", ".hidden", "-x", "a b", "x" * 41, "\033[2J"]:
        result = box.run(["agentjail", "run", f"--session={name}", "--", "true"])
        assert result.status == 2 and "not a valid session name" in result.err
        assert "\033" not in result.err
    assert session(box, "diff", "../x").status == 2
    assert "there is no" in session(box, "apply", "absent").err
    assert "must come before" in box.run(["agentjail", "claude", "-p", "x", "--session", "a"]).err
    assert "start in a project" in box.shield("true", flags=["--session=a"], cwd=box.home).err
    assert listed(box) == {}

    work(box, "touch mine")
    other = box.shield("true", flags=["--session", "try"], cwd=box.mkdir("~/other"))
    assert other.status == 1 and "taken by a session of ~/project" in other.err
    nested = box.shield("agentjail run --session inner -- true")
    assert nested.status == 1 and "already a sandbox" in nested.err
    assert statuses(diff(box)) == {"mine": "added"}


def test_a_full_disk_leaves_nothing_half_made(box):
    sessions = box.mkdir("~/.agentjail/sessions")
    box.path("~/.agentjail").chmod(0o700)
    machine.admin("mount", "-t", "tmpfs", "-o", f"size=1m,uid={box.user.pw_uid}", "none", sessions)
    try:
        box.write("large", b"x" * (2 << 20))
        result = box.shield("echo ran", flags=["--session", "try"])
        assert (result.status, result.out) == (1, "")
        assert "No space left" in result.err and "free space" in result.err
        assert not os.listdir(sessions)
        box.path("large").unlink()
        work(box, "head -c 2M /dev/zero > filler || true")
        session(box, "delete", "--yes", "try").ok()
        assert not os.listdir(sessions)
    finally:
        machine.admin("umount", "-l", sessions)


def unpack_old_session(box, version):
    """fixtures/README.md says how the archives were made. They are never made again."""
    machine.remove_tree(box.project)
    with tarfile.open(FIXTURES / f"session-v{version}.tar.gz") as archive:
        archive.extractall(box.home)
    for path in [box.home, *box.home.rglob("*")]:
        box.own(path)

    def set_field(file, number, value):
        """Of a protobuf field that occurs twice, the last counts."""
        assert len(value) < 128
        with open(box.path(f"~/.agentjail/sessions/old/{file}"), "ab") as stored:
            stored.write(bytes([number << 3 | 2, len(value)]) + value)

    for file, number in [("record", 3), ("record", 5), ("applies/1", 3)]:
        set_field(file, number, bytes(box.project))


def test_a_session_in_format_1_gives_all_its_work(box):
    unpack_old_session(box, 1)
    box.sh("git tag mine; echo mine >> README.md; git stash -qm mine").ok()
    script = """
        git stash -qum theirs; git tag v1; git switch -qc side; git commit -qm side --allow-empty
        git switch -q main; echo only > staged; git add staged; rm staged
    """
    work(box, script, name="old")
    session(box, "apply", "old").ok()
    look = "git tag; git stash list --format=%gs; git log --format=%s -1 side; git status -s"
    assert box.sh(look + "; git show stash^3:draft").ok().splitlines() == [
        *("mine", "v1", "On main: theirs", "On main: mine", "side", "AD staged", "draft", "more")
    ]
    assert session(box, "delete", "--yes", "old").err == ""


def test_a_session_in_format_2_still_opens(box):
    unpack_old_session(box, 2)
    assert [ref["name"] for ref in diff(box, name="old")["refs"]] == ["refs/tags/v2"]
    session(box, "apply", "old").ok()
    look = "git tag; git stash list --format=%gs; git status -s"
    assert box.sh(look).ok() == "v1\nv2\nOn main: aside\nA  staged\n"
    for _ in range(2):
        session(box, "apply", "--undo", "old").ok()
    assert box.sh(look).ok() == "M  README.md\n"


def test_a_session_of_the_first_release_still_opens(box):
    unpack_old_session(box, 1)
    assert listed(box)["old"]["state"] == "stopped"
    assert session(box, "resume", "old").ok() == "green\n"
    changes = diff(box, name="old")
    assert statuses(changes) == {"draft": "modified", "second": "added"}
    assert [commit["subject"] for commit in changes["commits"]] == ["second"]
    session(box, "apply", "old").ok()
    assert box.read("draft") == "draft\nmore\n" and box.read("second") == "2\n"
    for _ in range(2):
        session(box, "apply", "--undo", "old").ok()
    assert box.sh("git log --format=%s; git status --short; cat README.md draft").ok() == (
        "first\n?? draft\nhello\ndraft\n"
    )

    with open(box.path("~/.agentjail/sessions/old/record"), "ab") as record:
        record.write(bytes([1 << 3, 99]))
    assert listed(box)["old"]["state"] == "unreadable"
    assert "newer agentjail" in box.shield("true", flags=["--session", "old"]).err
