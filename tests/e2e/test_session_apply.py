"""`session diff` and `session apply`: what comes back, how it merges, and what never does."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from support import machine
from support.agents import wait_for_exit
from support.box import is_alive, wait_until
from support.sessions import (
    copy_of,
    diff,
    listed,
    numbered,
    session,
    snapshot,
    statuses,
    whole_state,
    work,
)

LOG = "git log --format=%s --topo-order; git status --short"


@pytest.fixture
def box(box):
    for name in "abc":
        box.write(name, numbered(word=name))
    box.sh("git add -A; git commit -qm files").ok()
    return box


def apply(box, *flags, name="try"):
    return session(box, "apply", *flags, name)


def test_every_kind_of_change_survives_and_is_undone(any_box):
    box = any_box
    box.write("moved", numbered())
    box.write("image", bytes(range(256)))
    box.sh(
        """
        mkdir -p gone/deep folder; touch gone/deep/file folder/in tool private plain
        ln -s moved link; git add -A; git commit -qm more; echo untracked > loose
        """
    ).ok()
    before = whole_state(box)
    work(
        box,
        r"""
        mkdir -p new/empty; mv moved new/name; rm -r gone folder plain; echo file > folder
        mkdir plain; echo in > plain/in; chmod +x tool; chmod 600 private; ln -sfn /etc/passwd link
        printf '\0\1\2' >> image; echo more >> loose; printf 'a\r\n' > $'odd \n\xff name'
        """,
    )
    found = statuses(diff(box))
    assert found["new/name"] == "renamed" and found["private"] == "modified"
    assert "+more\n" in session(box, "diff", "try").ok()
    assert "dry run" in apply(box, "--dry-run").ok() and whole_state(box) == before
    apply(box).ok()
    assert snapshot(box.project) == snapshot(copy_of(box))
    assert "nothing to apply" in apply(box).ok() and diff(box)["files"] == []
    apply(box, "--undo").ok()
    assert whole_state(box) == before and statuses(diff(box)) == found
    assert "no apply" in apply(box, "--undo").err


def test_commits_come_back_as_they_are(box):
    box.sh("echo staged >> c; git add c; echo dirty >> README.md").ok()
    before = whole_state(box)
    tip = work(
        box,
        """
        git switch -qc side; git commit -qm aside --allow-empty -o; git switch -q main
        echo 1 >> a; git commit -qm one a; git mv b d; git commit -qm two b d; git gc -q
        echo later >> a; git rev-parse HEAD side
        """,
    )
    assert [commit["subject"] for commit in diff(box)["commits"]] == ["one", "two", "aside"]
    apply(box).ok()
    assert box.sh("git rev-parse HEAD side; git fsck --strict --no-dangling").ok() == tip
    assert box.sh(LOG).ok() == "two\none\nfiles\nfirst\n M README.md\n M a\nM  c\n"
    apply(box, "--undo").ok()
    assert whole_state(box) == before


def test_it_merges_with_the_users_commits_and_uncommitted_work(box):
    box.write("notes", numbered(word="n"))
    work(
        box,
        """
        sed -i 's/a 1$/theirs/' a; git mv b moved; git commit -qam theirs
        sed -i 's/c 1$/theirs/' c; sed -i 's/n 1$/theirs/' notes
        """,
    )
    box.sh(
        """
        sed -i 's/a 15/committed/' a; git commit -qam ours; sed -i 's/a 30/dirty/' a
        sed -i 's/b 9$/ours/' b; mv c renamed; sed -i 's/n 30/ours/' notes
        """
    ).ok()
    before = whole_state(box)
    apply(box).ok()
    assert box.sh("grep -v ' ' a moved renamed notes; test ! -e b -a ! -e c").ok().split() == [
        *("a:theirs", "a:committed", "a:dirty", "moved:ours", "renamed:theirs"),
        *("notes:theirs", "notes:ours"),
    ]
    assert box.sh("git show HEAD:a | grep -v ' '").ok() == "theirs\ncommitted\n"
    assert box.sh("git log -1 --format=%s; git diff --cached").ok() == "Merge session try\n"

    # The next apply starts where this one ended.
    work(box, "sed -i s/theirs/again/ a; git commit -qm again a")
    apply(box).ok()
    assert box.sh("grep -v ' ' a").ok() == "again\ncommitted\ndirty\n"
    for _ in range(2):
        apply(box, "--undo").ok()
    assert whole_state(box) == before


def test_rewritten_history_on_either_side(box):
    work(box, "echo 1 >> a; git commit -qam theirs")
    work(box, "echo 2 >> b; git commit -qa --amend -m amended", name="amend")
    apply(box, name="amend").ok()
    assert box.sh(LOG).ok() == "amended\nfirst\n"
    apply(box).ok()
    assert box.sh(LOG).ok() == "theirs\namended\nfirst\n"


def test_conflicts_overwrite_nothing(box):
    work(box, "echo theirs >> a; git commit -qam theirs; rm b; echo theirs > c; echo fine > new")
    box.sh("echo ours >> a; git commit -qam ours; echo ours >> b; rm c").ok()
    before = whole_state(box)
    result = apply(box, "--json")
    assert result.status == 1 and whole_state(box) == before
    assert [conflict["path"] for conflict in json.loads(result.out)["conflicts"]] == ["a", "b", "c"]

    assert apply(box, "--conflicts=skip").status == 1
    assert box.read("new") == "fine\n" and box.read("a").endswith("30\nours\n")
    assert box.sh("git log -1 --format=%s session/try/main").ok() == "theirs\n"
    assert apply(box, "--conflicts=markers").status == 1
    assert box.read("a").endswith("<<<<<<< yours\nours\n=======\ntheirs\n>>>>>>> session try\n")
    assert box.read("b").endswith("ours\n") and not box.path("c").exists()

    marked = box.read("a")
    box.write("a", "resolved\n")
    assert apply(box, "--undo").status == 1 and box.read("a") == "resolved\n"
    box.write("a", marked)
    for _ in range(2):
        apply(box, "--undo").ok()
    assert whole_state(box) == before


def test_a_stopped_apply_says_what_it_leaves_out_and_promises_no_branch(box):
    work(box, "echo theirs >> a; git commit -qam theirs; echo out > .gitignore; echo built > out")
    box.sh("echo ours >> a; git commit -qam ours").ok()
    stopped = apply(box)
    assert "files that git ignores are left out" in stopped.err
    assert "session/try/main" not in stopped.out + stopped.err + apply(box, "--json").out
    assert "session/try/main" in apply(box, "--conflicts=skip").out


def test_triggers_stay_behind_in_files_and_in_commits(box):
    box.sh("git config core.hooksPath tools/hooks; git config include.path ../local.inc").ok()
    work(box, "true")
    wait_for_exit(box)  # Until then the watcher would quarantine some.
    triggers = [".mcp.json", "deep/.Claude/settings.json", ".vscode/tasks.json", "local.inc"]
    triggers += ["tools/hooks/pre-commit", ".agentjail/policy.yaml", "bare/config", "GIT~1/config"]
    # Written from outside, so that this holds whatever a sandbox manages.
    for path in [*triggers, "bare/objects/keep", "bare/refs/keep", "fine"]:
        box.write(copy_of(box) / path, "# runs\n")
    box.link(copy_of(box) / ".github", "deep")
    script = "git -c core.protectNTFS=false add -A; git commit -qm all; git init -q inner"
    box.sh(script + "; echo x > inner/file", cwd=copy_of(box)).ok()

    withheld = {path for path, status in statuses(diff(box)).items() if status == "withheld"}
    assert withheld == {*triggers, ".github"}
    result = apply(box)
    assert "withheld" in result.ok() and "inner/.git stays" in result.err
    assert not [path for path in [*withheld, "inner/.git"] if os.path.lexists(box.path(path))]
    assert box.sh("git show --format=%s --name-only; git status --short").ok().split() == [
        *("all", "bare/objects/keep", "bare/refs/keep", "fine", "??", "inner/")
    ]


@pytest.mark.parametrize("folders", ["r/objects r/refs", "r"])
def test_a_bare_repository_comes_back_neither_in_a_commit_nor_in_parts(box, folders):
    work(box, "true")
    wait_for_exit(box)
    make = f"mkdir -p {folders}; for d in {folders}; do touch $d/keep; done; touch r/HEAD r/config"
    box.sh(f"{make}; git add -A; git commit -qm bare; rm -r r", cwd=copy_of(box)).ok()
    apply(box).ok()
    files = box.sh("git ls-tree -r --name-only HEAD r").ok().split()
    assert files == [f"{folder}/keep" for folder in folders.split()]

    box.sh(make, cwd=copy_of(box)).ok()
    changes = statuses(diff(box))
    assert changes["r/HEAD"] == changes["r/config"] == "withheld"


def test_delete_tells_of_work_on_another_branch(box):
    work(box, "git switch -qc fix; echo fixed >> a; git commit -qam fix; git switch -q main")
    declined = session(box, "delete", "try", input="n\n")
    assert declined.status == 1 and "not applied: ref refs/heads/fix: new" in declined.err


def test_no_link_is_followed_on_either_side(box):
    outside = box.write("~/outside/file", "outside\n").parent
    box.write("folder/file", "outside\n")
    box.link("exit", outside)
    work(box, "echo theirs > folder/file; touch folder/new; ln -s ~/.ssh/id_rsa key; mkfifo pipe")
    work(box, "rm exit; mkdir exit; echo theirs > exit/file; ln -s ~/.ssh keys")
    assert box.canary not in session(box, "diff", "try").ok()
    box.sh('rm -r folder; ln -s "$1" folder', outside).ok()
    result = apply(box, "--conflicts=skip")
    assert result.status == 1 and "folder is a link" in result.out
    assert snapshot(outside) == {"file": (0o100644, b"outside\n")}
    assert box.read("exit/file") == "theirs\n" and box.path("key").is_symlink()


def test_the_sessions_git_settings_and_foreign_objects_count_for_nothing(box):
    ran = box.root / "ran"
    work(box, "echo 1 >> a; echo '* filter=x diff=x merge=x' > .gitattributes; git commit -qam one")
    box.sh("sed -i 1d a").ok()
    settings = f'[core]\nfsmonitor = touch {ran}\n[filter "x"]\nclean = touch {ran}\n'
    settings += f'[diff "x"]\ntextconv = touch {ran}\n[merge "x"]\ndriver = touch {ran}\n'
    git = copy_of(box) / ".git"
    box.write(git / "config", settings)
    box.write(git / "hooks/reference-transaction", f"#!/bin/sh\ntouch {ran}\n", 0o755)
    os.mkfifo(git / "objects/pack/pack-1.idx")
    os.mkfifo(copy_of(box) / ".gitignore")
    apply(box).ok()
    assert not ran.exists() and box.sh("git log -1 --format=%s").ok() == "one\n"
    (copy_of(box) / ".gitignore").unlink()
    box.sh("git status", cwd=copy_of(box))
    assert ran.exists()

    other = box.mkdir("~/other")
    script = 'git init -q; echo "$1" > secret; git add .; git commit -qm other; git rev-parse HEAD'
    foreign = box.sh(script, box.canary, cwd=other).ok().strip()
    box.write(git / "objects/info/alternates", f"{other}/.git/objects\n")
    box.write(git / "refs/heads/main", foreign + "\n")
    before = whole_state(box)
    assert apply(box).status == 1 and whole_state(box) == before

    # An object whose content is not what its name says.
    loose = other / ".git/objects" / foreign[:2] / foreign[2:]
    box.write(git / "objects/ab" / ("c" * 38), loose.read_bytes())
    box.write(git / "refs/heads/main", "ab" + "c" * 38 + "\n")
    result = apply(box)
    assert result.status == 1 and "mismatch" in result.err and whole_state(box) == before


def test_a_diff_cannot_drive_the_terminal(box):
    work(
        box,
        r"""
        printf '\033[2J\r\xc2\x9b\xe2\x80\xae\tend\n' > $'\033]0;x\a'; git add -A
        git commit -qm $'\033[31m'; head -c 300 /dev/urandom > $'\033c'
        """,
    )
    for command in (["diff"], ["diff", "--stat"], ["diff", "--json"], ["apply", "--dry-run"]):
        result = session(box, *command, "try")
        assert not set(result.ok() + result.err) & set("\033\a\r\x9b\u202e")
    box.sh("agentjailctl session diff --raw try | git apply").ok()
    assert snapshot(box.project) == snapshot(copy_of(box))


def test_what_git_ignores_is_left_out_unless_asked_for(box):
    rules = ["*.o", "!keep.o", "/top", "build/", "**/gen/*.c", "doc/**", "a?c", "\\#x", "s[0-9] "]
    box.write(".gitignore", "\r\n".join(rules))
    box.write("doc/tracked", "1\n")
    box.write("build/old", "1\n")
    box.sh("git add -f doc; git commit -qm doc; echo mine >> .git/info/exclude").ok()
    chance = random.Random(1)
    folders = ["build", "gen", "doc", "src", "src", "lib"]
    names = ["x.o", "keep.o", "top", "y.c", "abc", "#x", "s1", "mine", "plain"]
    paths = [
        [*chance.choices(folders, k=chance.randrange(4)), chance.choice(names)] for _ in range(150)
    ]
    script = """
        for path; do mkdir -p "$(dirname "$path")"; echo "$path" > "$path"; done
        printf '!x.o\nplain\n/lib\n' > src/.gitignore; echo 2 | tee -a doc/tracked >> build/old
    """
    work(box, script, *sorted({"/".join(path) for path in paths}))
    seen = work(box, "git ls-files --others --modified --exclude-standard").split()
    changes = diff(box)
    assert set(statuses(changes)) == set(seen) - {".gitignore"}
    assert "--ignored" in changes["notices"][0]
    apply(box).ok()
    assert box.read("build/old") == "1\n"
    apply(box, "--ignored").ok()
    assert snapshot(box.project) == snapshot(copy_of(box))


def test_a_project_without_git(box):
    machine.remove_tree(box.project / ".git")
    work(box, "sed -i 1d a; rm b")
    box.sh("echo ours >> a").ok()
    apply(box).ok()
    assert box.read("a") == numbered(word="a").removeprefix("a 1\n") + "ours\n"
    assert sorted(os.listdir(box.project)) == ["README.md", "a", "c"]


@pytest.mark.parametrize("layout", ["main", "worktree", "submodule", "shallow", "unborn"])
def test_repository_layouts(box, layout):
    box.sh(
        """
        git clone -q . ~/library; git config --global protocol.file.allow always
        git submodule -q add ~/library lib; git commit -qm lib
        git worktree add -q -b linked ~/worktree; git -C ~/worktree submodule -q update --init
        git clone -q --depth 1 "file://$PWD" ~/shallow; git init -q ~/unborn
        """
    ).ok()
    box.cwd = {"main": box.project, "submodule": box.path("lib")}.get(layout, box.home / layout)
    nested = layout in ("main", "worktree")
    before = snapshot(box.project, with_git=True)
    script = "echo 1 >> a; git add -A; git commit -qm theirs; git tag v1; echo 2 >> a; git stash -q"
    work(box, f"(cd lib; {script})\n" * nested + script)
    assert snapshot(box.project, with_git=True) == before
    if layout != "unborn":
        box.sh("echo 2 >> b; git commit -qm ours b").ok()
    apply(box).ok()
    assert box.sh("git status --short; git fsck --no-dangling 2>/dev/null").ok() == ""
    for directory in [".", "lib"][: 1 + nested]:
        assert "theirs" in box.sh('git -C "$1" log --format=%s', directory).ok()
        assert (
            "+2" in box.sh('cd "$1"; git rev-parse v1; git stash show -p stash@{0}', directory).ok()
        )


def test_a_locked_index_and_a_full_disk_lose_nothing(box):
    small = box.mkdir("small")
    machine.admin("mount", "-t", "tmpfs", "-o", f"size=64k,uid={box.user.pw_uid}", "none", small)
    try:
        work(box, "echo 1 >> a; git commit -qam one; head -c 1M /dev/zero > small/large")
        before = whole_state(box)
        lock = box.write(".git/index.lock", "")
        assert "index.lock exists" in apply(box).err
        lock.unlink()
        assert whole_state(box) == before
        result = apply(box)
        assert result.status == 1 and "No space left" in result.err and "--undo" in result.err
        assert "interrupted" in session(box, "delete", "--yes", "try").err
        apply(box, "--undo").ok()
        assert whole_state(box) == before
    finally:
        machine.admin("umount", "-l", small)


def kill_daemon_during(box, flags, call, count):
    """Sends it SIGKILL as it makes that system call for that time. False if it never does."""
    pid = box.status()["daemon"]["pid"]
    inject = f"inject=?{call}:signal=KILL:when={count}"
    command = ["strace", "-f", "-o/dev/null", f"-p{pid}", "-e", f"trace=?{call}", "-e", inject]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        attached = tracer.stderr.readline()
        if "attached" not in attached:
            pytest.skip(f"strace cannot follow the daemon here: {attached}")
        result = apply(box, *flags)
        tracer.kill()  # Asked to detach, it can wait for ever on a process that it killed.
    if result.status != 0:
        assert "Nothing is lost" in result.err
        wait_until(lambda: not is_alive(pid), "the daemon's death")
    return result.status != 0


@pytest.mark.parametrize("call", ["rename", "renameat", "mkdirat", "link", "fsync"])
def test_killed_at_any_step_it_can_be_finished_or_undone(box, call):
    if os.uname().machine != "x86_64" and call in ("rename", "link"):
        pytest.skip("this processor has only the *at form of the call")
    script = "sed -i 1d a; git rm -q b; git commit -qam one; echo 1 >> c; git stash -q"
    work(box, script + "; mkdir d; ln -s a d/link")
    box.sh("echo ours >> a").ok()
    before = whole_state(box)
    saved = box.root / "saved"
    box.sh('mkdir "$1"; cp -a . "$1/project"; cp -a ~/.agentjail/sessions "$1"', saved).ok()
    apply(box).ok()
    after = whole_state(box)

    def start_over():
        script = """
            find . -mindepth 1 -delete; cp -a "$1/project/." .
            rm -rf ~/.agentjail/sessions/try/applies
        """
        box.sh(script, saved).ok()

    for count in range(1, 20):
        start_over()
        if not kill_daemon_during(box, [], call, count):
            break
        assert "ours" in box.read("a")
        if count % 2 == 0 and listed(box)["try"]["apply_interrupted"]:
            apply(box, "--undo").ok()
            assert whole_state(box) == before
        apply(box).ok()
        assert whole_state(box) == after
        if kill_daemon_during(box, ["--undo"], call, count):
            apply(box, "--undo").ok()
        assert whole_state(box) == before
    assert 1 < count < 19


def test_a_launch_that_is_killed_while_it_copies_leaves_nothing(box):
    box.ctl("daemon", "start").ok()
    sessions = Path(box.path("~/.agentjail/sessions"))
    pid = box.status()["daemon"]["pid"]
    command = ["strace", "-f", "-o/dev/null", f"-p{pid}", "-e", "trace=copy_file_range,ioctl"]
    command += ["-e", "inject=ioctl:signal=KILL:when=3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        if "attached" not in (attached := tracer.stderr.readline()):
            pytest.skip(f"strace cannot follow the daemon here: {attached}")
        box.shield("true", flags=["--session", "try"])
        wait_until(lambda: not is_alive(pid), "the daemon's death")
        tracer.kill()
    assert work(box, "ls").split() == ["README.md", "a", "b", "c"]
    wait_until(lambda: os.listdir(sessions) == ["try"], "the half-made copy to go")
