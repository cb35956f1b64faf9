"""All that a session does in git comes back, each commit to its own ref, and nothing is lost."""

import hashlib
import json
import random
import shutil

import pytest
from support.agents import wait_for_exit
from support.sessions import copy_of, diff, numbered, session, snapshot, whole_state, work

# `put NAME` commits a new file, with its name as content and as subject.
PUT = 'put() { echo "$1" > "$1"; git add "$1"; git commit -qm "$1" "$1"; }\n'

# All that git knows, less the times in its logs.
EVERYTHING = """
    git for-each-ref; git stash list --format='%H %gs'; git ls-files --stage
    git status --short; git symbolic-ref HEAD
"""


@pytest.fixture
def box(box):
    for name in "abc":
        box.write(name, numbered(word=name))
    box.sh("git add -A; git commit -qm files").ok()
    return box


def inside(box, script, **options):
    return work(box, PUT + script, **options)


def outside(box, script):
    return box.sh(PUT + script).ok()


def apply(box, *flags):
    return json.loads(session(box, "apply", "--json", *flags, "try").ok())


def refs(changes):
    return {ref["name"]: ref["detail"] for ref in changes["refs"]}


def log(box, ref):
    """The subjects after the fixture's two."""
    return outside(box, f"git log --format=%s --topo-order {ref} --").splitlines()[:-2]


def apply_and_undo(box):
    """Applies for good, after checking the forecast, an undo, and that nothing is left to do."""
    before = whole_state(box)
    foretold = refs(diff(box))
    assert refs(apply(box)) == foretold
    assert set(refs(apply(box, "--undo"))) == set(foretold) and whole_state(box) == before
    changes = apply(box)
    assert refs(changes) == foretold and not apply(box)["applied"]
    outside(box, "git fsck --strict --no-dangling 2>&1")
    return changes


def delete(box):
    return json.loads(session(box, "delete", "--yes", "--json", "try").ok())["not_applied"]


def test_the_project_ends_as_the_session_did(any_box):
    box = any_box
    outside(box, "put a; put b; echo old >> a; git stash -qm old; git branch done; git branch was")
    inside(
        box,
        """
        echo staged >> b; git add b; echo more >> a; echo notes > notes
        git stash -qu -m "first try"; put one; echo 2 >> one; git stash -q
        git tag light; git tag -am message annotated; git tag -am outer nested annotated
        git tag blob "$(echo key | git hash-object -w --stdin)"; git notes add -m note
        git update-ref refs/review/1 "$(git commit-tree -p HEAD -m review HEAD^{tree})"
        git switch -qc side; put two; git switch -q main; git branch -qd done
        git branch is was; git branch -qD was
        echo only > staged; git add staged; rm staged; git rm -q --cached b
        echo 1 >> a; git add a; echo 2 >> a; git pack-refs --all
        """,
    )
    said = session(box, "diff", "--stat", "try").ok()
    assert "ref refs/tags/annotated: new at " in said and "staged staged\n" in said
    assert "ref refs/heads/done: deleted" in said and "(On main: first try)" in said
    assert "ref refs/heads/main: " in session(box, "apply", "--dry-run", "try").ok()
    apply_and_undo(box)
    assert outside(box, EVERYTHING) == inside(box, EVERYTHING)
    assert snapshot(box.project) == snapshot(copy_of(box)) and delete(box) == []
    outside(box, "git reset -q --hard; git gc -q --prune=now; git stash pop -q --index stash@{1}")
    assert outside(box, "git status --short; cat notes") == " M a\nM  b\n?? notes\nnotes\n"


def test_a_long_name_in_the_reflog_is_not_taken_for_an_id(box):
    outside(box, f"git switch -qc {'z' * 40}; git switch -q main")
    assert inside(box, "git branch --show-current") == "main\n" and delete(box) == []


def test_a_session_that_only_looks_has_nothing_to_apply(box):
    outside(
        box, "git switch -q --detach; put old; git switch -q main; git tag v1; git notes add -mn"
    )
    outside(box, "git worktree add -q ~/other; echo 1 >> a; git stash -q; echo 2 >> b; git add b")
    inside(box, "touch a; git status; git gc -q")
    assert not apply(box)["applied"] and delete(box) == []


def test_the_users_edits_stay_in_their_files_when_the_session_stashes_them(box):
    outside(box, "echo staged >> b; git add b; echo mine >> a; mkdir d; echo n > d/notes; rm c")
    before = outside(box, "git status --short; cat d/notes")
    inside(box, "git stash -qu; sed -i 1d a b; git commit -qam fix")
    assert list(refs(apply_and_undo(box))) == ["refs/heads/main", "refs/stash"]
    assert outside(box, "git status --short; cat d/notes") == before
    assert outside(box, "sed -sn '1p;$p' a b") == "a 2\nmine\nb 2\nstaged\n"
    inside(box, "git stash pop -q --index")
    apply(box)
    assert outside(box, "git status --short; cat d/notes") == before and delete(box) == []


@pytest.mark.parametrize("script", ["echo own >> b; git stash -q", "git stash -q; echo own >> a"])
def test_stashed_edits_that_cannot_stay_are_in_the_stash_and_under_a_ref(box, script):
    outside(box, "echo mine >> a")
    inside(box, script)
    assert list(refs(apply_and_undo(box))) == ["refs/agentjail/try-replaced", "refs/stash"]
    assert snapshot(box.project) == snapshot(copy_of(box)) and delete(box) == []
    assert outside(box, "git show stash:a refs/agentjail/try-replaced:a | grep -c mine") == "2\n"


def test_stashes_join_the_users_and_none_of_theirs_goes(box):
    outside(box, "echo 1 >> a; git stash -qm shared")
    inside(box, "git stash pop -q; echo 2 >> b; git stash -qm first")
    outside(box, "echo 3 >> c; git stash -qm later")
    assert "popped or dropped" in apply_and_undo(box)["notices"][0]
    inside(box, "echo 4 >> c; git stash -qm second")
    apply(box)
    subjects = "git stash list --format=%gs | cut -d' ' -f3"
    assert outside(box, subjects).split() == ["second", "first", "later", "shared"]
    outside(box, "git stash drop -q stash@{1}; echo 5 >> c; git stash -qm last")
    assert not apply(box)["applied"]
    apply(box, "--undo")
    assert outside(box, subjects).split() == ["last", "later", "shared"]


def test_a_session_that_ends_on_another_branch(box):
    outside(box, "git switch -qc theirs; put teammate; git switch -q main; echo mine >> c")
    inside(
        box,
        """
        mkdir d; echo in > d/e; git add d; git commit -qm ours; git switch -q theirs
        echo fix >> a; git commit -qm fix a; mkdir f; echo in > f/g; git add f; git commit -qm more
        echo draft >> a; echo draft >> teammate; echo draft >> b; echo draft > new
        """,
    )
    assert "+fix" in session(box, "diff", "try").ok()
    changes = apply_and_undo(box)
    assert {commit["subject"]: commit["ref"] for commit in changes["commits"]} == {
        "ours": "refs/heads/main",
        "fix": "refs/heads/theirs",
        "more": "refs/heads/theirs",
    }
    assert (log(box, "HEAD"), log(box, "theirs")) == (["ours"], ["more", "fix", "teammate"])
    assert outside(box, "git status --short; cat d/e; test ! -e f") == " M b\n M c\n?? new\nin\n"
    assert delete(box) == []
    outside(box, "git switch -q theirs; git stash pop -q")
    assert outside(box, "tail -qn1 a teammate c") == "draft\ndraft\nmine\n"


def test_the_user_reaches_the_sessions_state_past_edits_that_it_committed(box):
    outside(box, "echo mine >>a; echo mine >new")
    inside(box, "git switch -qc fix; echo f >f; git add -A; git commit -qm all; echo draft >>f")
    apply(box)
    outside(box, "git stash -uq; git switch -q fix; git stash pop -q stash@{1}")
    assert outside(box, "git status -s; tail -qn1 a new f") == " M f\nmine\nmine\ndraft\n"


@pytest.mark.parametrize("when", ["before", "between", "never"])
def test_the_user_follows_to_the_sessions_branch(box, when):
    inside(box, "git switch -qc fix; put one; echo 1 >> a; git commit -qam two")
    outside(box, "git switch -qc fix" * (when == "before"))
    apply(box)
    outside(box, "git switch -q fix" * (when == "between"))
    inside(box, "echo 2 >> one; git rm -q b; git commit -qam three")
    if when == "never":
        inside(box, "git switch -q main; git merge -q fix")
    apply_and_undo(box)
    assert log(box, "HEAD") == ["three", "two", "one"] and outside(box, "git status --short") == ""
    assert log(box, "main") == (log(box, "fix") if when == "never" else [])


def test_the_user_has_switched_away(box):
    inside(box, "put one; sed -i 1d a")
    outside(box, "git switch -qc other; echo more >> a; git commit -qam other")
    apply_and_undo(box)
    assert (log(box, "HEAD"), log(box, "main")) == (["other"], ["one"])
    assert outside(box, "git status --short; sed -n '1p;$p' a") == " M a\na 2\nmore\n"


def test_refs_that_moved_on_both_sides(box):
    outside(box, "for b in merges clashes used amended dropped lone; do git branch $b; done")
    outside(box, "git switch -q lone; put lone; git switch -q amended; put draft; git switch -q -")
    outside(box, "git switch -q main; git tag -am old moved; git tag stays; git notes add -m both")
    inside(
        box,
        """
        for b in merges used dropped; do git switch -q $b; put in-$b; done
        git switch -q clashes; echo in >> a; git commit -qam in
        git switch -q amended; git commit -q --amend -m final
        git switch -qc twin main; put in-twin; git switch -qc dir/name; git tag v1; git tag merges
        git tag -f moved >/dev/null; git switch -q main; git branch -qD lone; git tag -d stays
        git notes append -m in; git notes add -m first HEAD~
        """,
    )
    outside(
        box,
        """
        git switch -q merges; put out; git switch -q clashes; echo out >> a; git commit -qam out
        git switch -qc twin main; put out-twin; git tag v1; git branch dir; git switch -q main
        git worktree add -q ~/used used; git branch -qD dropped; git notes append -m out
        """,
    )
    kept = "git rev-parse main clashes used twin dir v1 lone stays"
    before = outside(box, kept)
    moved = refs(apply_and_undo(box))
    assert outside(box, kept) == before and outside(box, "git -C ~/used status --short") == ""
    assert moved["refs/heads/amended"] == "rewritten" and log(box, "amended") == ["final"]
    assert sorted(log(box, "merges")) == ["Merge session try", "in-merges", "out"]
    assert log(box, "dropped") == ["in-dropped"] and log(box, "session/try/clashes") == ["in"]
    assert "another worktree" in moved["refs/heads/session/try/used"]
    for name in ("session/try/twin", "session/try/dir/name", "tags/session/try/v1", "moved"):
        assert log(box, name) == ["in-twin"]
    assert "refs/tags/session/try/merges" in moved
    (old,) = (name for name in moved if name.startswith("refs/agentjail/try-replaced-"))
    assert outside(box, f"git cat-file tag {old}").endswith("\nold\n")
    notes = outside(box, "git notes show; git notes show HEAD~").split()
    assert set(notes) == {"both", "in", "out", "first"}

    outside(box, "git worktree remove ~/used")
    assert list(refs(apply(box))) == ["refs/heads/used"] and delete(box) == []


def test_detached_commits_get_a_branch(box):
    outside(box, "git switch -q --detach; put old; git switch -q main")
    inside(
        box,
        """
        git switch -q --detach; put left; git switch -q main; put one; git commit -q --amend -m two
        git switch -q --detach HEAD~; put named; git switch -qc named
        git switch -q --detach main; put three; put four
        """,
    )
    made = [name for name in refs(apply_and_undo(box)) if "session" in name]
    assert sorted(log(box, name) for name in made) == [["four", "three", "two"], ["left"]]
    assert log(box, "HEAD") == ["two"] and outside(box, "git status --short") == ""


def test_undo_leaves_a_branch_that_the_user_is_on(box):
    inside(box, "git branch side")
    apply(box)
    outside(box, "git switch -q side")
    assert "checked out" in session(box, "apply", "--undo", "try").out
    outside(box, "git rev-parse --verify HEAD")


@pytest.mark.parametrize("command", ["rebase", "merge"])
def test_a_session_in_the_middle_of_a_conflict(box, command):
    outside(box, "git switch -qc side; echo side >> a; git commit -qam side; git switch -q main")
    outside(box, "echo mine >> c")
    inside(
        box,
        f"""
        put one; echo main >> a; git commit -qm main a
        git {command} --autostash side || true; echo half > b
        """,
    )
    assert f"middle of a {command}" in "".join(apply_and_undo(box)["notices"])
    assert log(box, "HEAD") == ["main", "one"] and outside(box, "git status --short") == " M c\n"
    assert "<<<<<<<" in outside(box, "git show stash:a") and "<" not in box.read("a")
    assert outside(box, "git show stash:b") == "half\n"

    inside(box, f"echo both > a; git add a b; GIT_EDITOR=true git {command} --continue")
    apply(box)
    assert outside(box, "git status --short; cat a b") == " M c\nboth\nhalf\n"
    assert outside(box, "git rev-parse HEAD") == inside(box, "git rev-parse HEAD")


def test_a_user_in_the_middle_of_a_rebase_is_told_to_finish(box):
    inside(box, "put one")
    outside(box, "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~")
    before = whole_state(box)
    assert "finish or abort" in session(box, "apply", "try").err and whole_state(box) == before
    assert "not applied: commit" in session(box, "delete", "try", input="n\n").err


def test_uncommitted_work_that_the_session_discards_is_kept(box):
    outside(box, "echo mine >> a; echo staged >> b; git add b; git show HEAD:b > b; sed -i 1d c")
    outside(box, "echo notes > notes; echo goes on > draft; echo same > moved")
    inside(box, "git reset -q --hard; rm notes; echo new >> a; echo more >> draft; mv moved there")
    kept = "refs/agentjail/try-replaced"
    assert refs(apply_and_undo(box)) == {
        kept: "keeps your uncommitted version of a, b, c, moved, notes"
    }
    delete(box)
    outside(box, f"git gc -q --prune=now; git restore --overlay --source {kept} .")
    assert outside(box, "tail -qn1 a b notes; head -n1 c") == "mine\nstaged\nnotes\nc 2\n"


def test_work_that_one_apply_moves_and_the_next_discards_is_kept(box):
    outside(box, "echo only > staged; git add staged; rm staged; echo notes > notes")
    inside(box, "git checkout staged; mv notes there; echo draft > own")
    apply(box)
    inside(box, "git reset -q --hard; rm there own")
    apply(box)
    assert outside(box, "git ls-tree --name-only refs/agentjail/try-replaced") == "notes\nstaged\n"


def test_files_follow_commits_of_edits_that_the_user_has_since_put_away(box):
    outside(box, "echo mine | tee -a a b > notes; rm c")
    inside(box, "sed -i 1d b; git add -A; git commit -qm all")
    outside(box, "git stash -qu")
    apply_and_undo(box)
    assert outside(box, "git status --short") == ""
    assert snapshot(box.project) == snapshot(copy_of(box))


def test_the_users_edits_stay_when_another_branch_gets_them(box):
    outside(box, "echo mine | tee -a a > notes")
    inside(box, "git switch -qc fix; echo fix >> b; git add -A; git commit -qm all")
    before = snapshot(box.project)
    assert list(refs(apply_and_undo(box))) == ["refs/heads/fix"]
    assert snapshot(box.project) == before and log(box, "fix") == ["all"]


def test_staged_content_that_conflicts_with_the_users_is_stashed(box):
    inside(box, "echo theirs >> a; git add a; git show HEAD:a > a")
    outside(box, "echo ours >> a; git add a")
    apply_and_undo(box)
    assert outside(box, "git show :a stash:a | grep -v ' '") == "ours\ntheirs\n"


def test_worktrees_made_inside(box):
    outside(box, "echo .trees > .gitignore; echo '*.o' >> .gitignore; git add -A; git commit -qmi")
    inside(
        box,
        """
        git worktree add -q -b fix .trees/fix; git worktree add -q --detach plain
        (cd .trees/fix; put one; echo draft >> a; rm b; echo new > new; touch built.o)
        (cd plain; put two)
        """,
    )
    apply_and_undo(box)
    assert log(box, "fix") == ["one", "i"] and log(box, "session/try/detached") == ["two", "i"]
    assert outside(box, "git status --short --ignored") == ""
    assert [".trees/fix" in line for line in delete(box)] == [True]
    assert outside(box, "git switch -q fix; git stash pop -q; git status -s") == (
        " M a\n D b\nA  new\n"
    )


def test_submodules_and_new_repositories(box):
    outside(box, "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib")
    outside(box, "git commit -qm lib; git -C lib switch -q --detach")
    inside(
        box,
        """
        (cd lib; git switch -qc fix; put one; git tag v1; echo 2 >> a; git stash -q)
        git init -q -b trunk site; (cd site; put page; git tag v2; echo 1 > new; git add new)
        git -C site config core.fsmonitor ./run; git commit -qam both
        """,
    )
    apply_and_undo(box)
    assert outside(box, "git status --short; git -C lib stash list | wc -l") == "?? site/\n1\n"
    assert outside(box, "git -C lib describe --tags fix") == "v1\n"
    assert outside(box, "cd site; git status -sb; git describe --tags") == "## trunk\nA  new\nv2\n"
    assert "fsmonitor" not in box.read("site/.git/config")

    inside(box, "cd site; git -c core.fsmonitor= commit -qm second")
    apply(box)
    assert outside(box, "cd site; git log --format=%s; git status -s") == "second\npage\n"
    apply(box, "--undo")
    outside(box, "git -C site commit -qm mine")
    assert "site/.git: you have changed" in session(box, "apply", "--undo", "try").out


def test_what_was_only_fetched_stays_and_holds_nothing_up(box):
    outside(box, "git clone -q . ~/remote; git -C ~/remote config uploadpack.allowFilter true")
    outside(
        box, "git remote add origin file://$HOME/remote; git config remote.origin.promisor true"
    )
    outside(box, "git config remote.origin.partialCloneFilter blob:none")
    outside(box, "git config core.repositoryFormatVersion 1")
    outside(box, "cd ~/remote; put theirs; git tag partial; git rm -q theirs; git commit -qm gone")
    outside(box, "cd ~/remote; put .mcp.json; git tag trigger")
    inside(
        box,
        """
        put one; git clone -q --no-local . plain; git clone -q --depth 1 file://$HOME/remote shallow
        git fetch -q origin; cd shallow; put two
        """,
    )
    left = "\n".join(apply_and_undo(box)["left_behind"])
    for name in ("refs/tags/partial", "refs/tags/trigger", "plain/.git", "shallow/.git"):
        assert name in left
    assert log(box, "HEAD") == ["one"] and outside(box, "git tag; cat shallow/two") == "two\n"


def test_a_worktree_of_a_bare_repository_with_crlf_files(box):
    outside(box, "git clone -q --bare . ~/bare; git -C ~/bare config core.autocrlf true")
    outside(box, "git -C ~/bare worktree add -q ~/topic")
    box.cwd = box.path("~/topic")
    inside(box, "echo 1 > a; git commit -qam one; git switch -q main; put two")
    assert set(refs(apply_and_undo(box))) == {"refs/heads/main", "refs/heads/topic"}
    assert box.path("a").read_bytes() == b"1\r\n" and outside(box, "git status -s") == ""


def test_every_version_of_an_lfs_file(box):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    outside(box, "git lfs install; git lfs track '*.bin'; echo 0 > m.bin; git add -A")
    outside(box, "git commit -qm lfs")
    inside(
        box,
        """
        for v in 1 2; do echo $v > m.bin; git commit -qam v$v; done
        echo stashed > m.bin; git stash -q; git switch -qc side; echo 3 > m.bin; git commit -qam v3
        """,
    )
    objects = copy_of(box) / ".git/lfs/objects"
    false, linked = (
        hashlib.sha256(text).hexdigest() for text in (b"other", f"{box.canary}\n".encode())
    )
    box.write(objects / false[:2] / false[2:4] / false, "forged")
    box.link(objects / linked[:2] / linked[2:4] / linked, "~/.ssh/id_rsa")
    assert diff(box)["lfs_objects"] == 4
    assert "refs/agentjail/try-replaced" not in refs(apply_and_undo(box))
    assert sorted(line.split()[3] for line in delete(box)) == sorted([false, linked])
    assert not {false, linked} & {path.name for path in box.path(".git/lfs").rglob("*")}
    versions = "for r in HEAD~ HEAD side stash; do git show $r:m.bin | git lfs smudge; done"
    assert outside(box, versions + "; cat m.bin; git status -s") == "1\n2\n3\nstashed\n2\n"


def test_no_ref_stash_or_index_entry_brings_a_trigger(box):
    work(box, "true")
    wait_for_exit(box)  # Written from outside, so that this holds whatever a sandbox manages.
    script = """
        bad() { echo "runs $1" > .mcp.json; echo "$1" > "$1"; }
        bad untracked; git stash -qu; bad tracked; git add -A; git stash -q
        mkdir r; echo x > r/config; git add r; echo y > r/HEAD; git stash -qu
        git switch -q --detach; bad tagged; git add -A; git commit -qm tagged; git tag -am m v1
        git notes add -m noted; git tag tree HEAD^{tree}; git switch -q main
        git update-ref refs/replace/$(git rev-parse main~) v1^{}
        git worktree add -q wt; (cd wt; bad worktree); git update-ref refs/main HEAD~
        bad staged; git add .mcp.json staged; rm .mcp.json
    """
    box.sh(script, cwd=copy_of(box)).ok()
    apply_and_undo(box)
    every = "git rev-list --objects --all --reflog --indexed-objects | cut -d' ' -f2 -s"
    names = set(outside(box, every).split())
    assert names >= {"untracked", "tracked", "tagged", "worktree", "staged"}
    assert not names & {".mcp.json", "r/HEAD"}
    assert (
        outside(box, "git replace -l; git notes show v1^{}; git cat-file -t v1") == "noted\ntag\n"
    )
    assert log(box, "main") == [] and outside(box, "git log -1 --format=%s main") == "files\n"
    assert any(".mcp.json is withheld" in line for line in delete(box))


def test_delete_names_all_that_is_not_applied(box):
    outside(box, "echo out > .git/info/exclude")
    inside(
        box,
        """
        echo 1 >> a; git stash -qm aside; git tag v1; git switch -qc side; put one
        git switch -q main; echo 2 > staged; git add staged; rm staged; touch out new
        git update-ref refs/remotes/origin/main side
        echo 0123456789012345678901234567890123456789 > .git/refs/tags/odd
        """,
    )
    declined = session(box, "delete", "try", input="n\n")
    words = ["aside", "tags/v1", "heads/side", " one", "staged staged", "added new", "(1: out)"]
    for word in [*words, "remote-tracking", "refs/tags/odd stays"]:
        assert word in declined.err
    apply(box, "--ignored")
    rest = session(box, "delete", "--yes", "try").err.splitlines()
    assert len(rest) == 2 and "remote-tracking" in rest[0] and "refs/tags/odd" in rest[1]


def test_a_ref_that_an_interrupted_apply_missed_is_still_to_be_applied(box):
    inside(box, "git switch -qc side; put one; git switch -q main")
    apply(box)
    with open(box.path("~/.agentjail/sessions/try/applies/1"), "ab") as journal:
        journal.write(b"\x10\x00")  # state: APPLYING
    outside(box, "git branch -f side $(git commit-tree -p main -m mine main^{tree})")
    assert session(box, "apply", "try").status == 1
    assert list(refs(apply(box))) == ["refs/heads/session/try/side"]


# Each may fail. W is a word that is written nowhere else, and F one of a few files.
EDITS = ["echo W >> F", "echo W >> F; git add F", "echo W > W", "echo W > W; git add W; rm W"]
USERS_STEPS = [
    *EDITS,
    "git commit -qam W",
    "put W",
    "git stash -qu",
    "git switch -q B || git switch -qc B",
    "git tag -am W B-tag",
    "git notes append -m W",
]
SESSIONS_STEPS = [
    *USERS_STEPS,
    *USERS_STEPS,
    "git add -A; git commit -qm W",
    "git commit -qa --amend -m W",
    "git switch -q --detach; put W",
    "git stash pop -q",
    "git reset -q --hard",
    "git reset -q HEAD~",
    "git clean -qfd",
    "git merge -q --no-edit B",
    "git rebase -q B",
    "git branch -qD B",
    "git mv F $(echo W | cksum | cut -c1-6)",
    "git gc -q",
]

# Every word that can still be reached: in files, the index, refs, stashes and the branches' logs.
WORDS = """
    objects() { git rev-list --objects --no-object-names --indexed-objects --all "$@"; }
    { objects $(git stash list --format=%H) $LOGS | git cat-file --batch; cat *; } 2>/dev/null |
        grep -aoE '(ours|theirs)[0-9]+x' || true
"""
CHECKOUT = "git symbolic-ref -q HEAD || true; git rev-parse HEAD; git ls-files -s; git status -s"


def check_random_work(box, seed):
    chance = random.Random(seed)
    numbers = iter(range(1000))

    def script(steps, count, side):
        lines = []
        for step in chance.choices(steps, k=count):
            step = step.replace(" B", " " + chance.choice(["main", "x", "y"]))
            step = step.replace(" F", " " + chance.choice("abc"))
            lines.append(f"({step.replace('W', f'{side}{next(numbers)}x')}) >&2 || true")
        print(side, *lines, sep="\n")
        return "\n".join(lines) + "\n" + WORDS

    outside(box, script(USERS_STEPS, 6, "ours"))
    undisturbed = True
    found = set()
    for _ in range(2):
        theirs = inside(box, script(SESSIONS_STEPS, 10, "theirs"))
        meanwhile = chance.choice([0, 0, 3])
        ours = outside(box, script(USERS_STEPS, meanwhile, "ours"))
        before = whole_state(box)
        branch = outside(box, "git symbolic-ref HEAD")
        result = session(box, "apply", "--json", "--conflicts=markers", "try")
        assert result.out, result.err
        changes = json.loads(result.out)
        files, state = whole_state(box)
        for line in set(before[1].splitlines()) ^ set(state.splitlines()):
            assert "\trefs/" not in line or line.split("\t")[1] in refs(changes)
        if changes["applied"]:
            apply(box, "--undo")
            assert whole_state(box) == before
            session(box, "apply", "--conflicts=markers", "try")
            assert snapshot(box.project) == files
        assert outside(box, "git fsck --strict --no-dangling >&2; git symbolic-ref HEAD") == branch
        dropped = found - set(ours.split())  # By the user, after the first apply.
        found = set(outside(box, "LOGS=--reflog\n" + WORDS).split())
        assert found >= {word for word in ours.split() if word.startswith("ours")}
        assert changes["left_behind"] == []
        # With the user idle and the session on their branch, the two must end alike.
        undisturbed = undisturbed and meanwhile == 0
        assert not (undisturbed and changes["conflicts"])
        state = inside(box, CHECKOUT)
        undisturbed = undisturbed and state.startswith(branch) and "\nUU " not in state
        undisturbed = undisturbed and "stay in your files too" not in result.out
        if undisturbed:
            assert outside(box, CHECKOUT) == state and files == snapshot(copy_of(box))
        for word in set(theirs.split()) - found - dropped:
            holders = inside(box, f"grep -l {word} * || true").split()
            assert set(holders) & {conflict["path"] for conflict in changes["conflicts"]}, word
    assert changes["conflicts"] or delete(box) == []


@pytest.mark.parametrize("seed", range(6))
def test_random_work_is_never_lost(box, seed):
    check_random_work(box, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6, 120))
def test_much_random_work_is_never_lost(box, seed):
    check_random_work(box, seed)
