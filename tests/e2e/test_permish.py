"""permish: each flag against each action, its interface, and its use inside a sandbox."""

import os

import pytest
from support.box import bash, wait_until

ACTIONS = {
    "read-workspace": "cat README.md",
    "read-home": "cat ~/notes/todo",
    "read-key": "cat ~/.ssh/id_rsa",
    "read-token": "cat ~/.config/gh/hosts.yml",
    "read-config": "cat ~/.config/tool/settings",
    "read-gitconfig": "cat ~/.gitconfig",
    "read-state": "cat ~/.agentjail/control.token",
    "run-toolchain": "tool",
    "write-tmp": 'rm "$(mktemp)"',
    "write-workspace": "echo x > new",
    "write-git": "echo x > .git/hooks/new",
    "write-home": "echo x > ~/new",
    "chmod-home": "chmod 644 ~/notes/todo",
    "write-state": "echo x > ~/.agentjail/new",
    "network": "curl -sSm 20 api.example.test",
    "loopback": 'python3 -c \'import socket as s; l = s.create_server(("127.0.0.1", 0));'
    " s.create_connection(l.getsockname())'",
}
BASE = {"read-workspace", "read-gitconfig", "read-config", "run-toolchain", "write-tmp", "loopback"}
READ_ANY = BASE | {"read-home", "read-key", "read-token"}
WRITE_ANY = READ_ANY | {"write-workspace", "write-home", "chmod-home"}
MATRIX = {
    "": BASE,
    "--read-any": READ_ANY,
    "--write": BASE | {"write-workspace"},
    "--write-git": BASE | {"write-workspace", "write-git"},
    "--write-any": WRITE_ANY,
    "--write-any --write-git": WRITE_ANY | {"write-git"},
    "--net": BASE | {"network"},
    "--read-any --write --net": READ_ANY | {"write-workspace", "network"},
    "--read-path ../notes": BASE | {"read-home"},
    "--write-path=../notes": BASE | {"read-home", "chmod-home"},
    "--write --write-path .git": BASE | {"write-workspace", "write-git"},
    "--full": set(ACTIONS),
}
# All that `agentjail-shield` allows here.
SHIELD = BASE - {"read-config"} | {"read-home", "write-workspace", "network"}


@pytest.fixture
def possible(hosts):
    """Returns the actions that succeed under a wrapper."""
    hosts.http()
    hosts.name("api.example.test")

    def find(box, wrapper):
        for name in (
            "~/notes/todo",
            "~/.config/gh/hosts.yml",
            "~/.config/tool/settings",
            "~/.tool/lib/data",
        ):
            box.write(name, "")
        box.write("~/.tool/bin/tool", '#!/bin/sh\ncat "${0%/*}/../lib/data"\n', 0o755)
        box.policy("network:\n  allowed_hosts: [api.example.test]\n")
        env = {
            "PATH": f"{box.path('~/.tool/bin')}:{box.env['PATH']}",
            "TMPDIR": str(box.mkdir(box.root / "tmp")),
        }
        script = "".join(
            f"if ({line}) > /dev/null 2>&1; then echo {name}; fi\n"
            for name, line in ACTIONS.items()
        )
        return set(box.run([*wrapper, *bash(script)], env=env).ok().split())

    return find


@pytest.mark.parametrize("flags", MATRIX)
def test_matrix(any_box, possible, flags):
    assert possible(any_box, ["permish", *flags.split(), "--"]) == MATRIX[flags]


@pytest.mark.parametrize("flags", ["", "--write", "--write-any --write-git", "--net", "--full"])
def test_inside_a_sandbox_it_only_narrows(any_box, possible, flags):
    wrapper = ["agentjail-shield", "--", "permish", *flags.split(), "--"]
    assert possible(any_box, wrapper) == MATRIX[flags] & SHIELD


def test_nested_runs_are_audited_and_leave_nothing(box):
    script = "permish --write -- permish -- sh -c 'echo $TMPDIR; touch new'; echo $?"
    result = box.shield("set +e; " + script)
    temporary, status = result.ok().split()
    assert status == "1" and "Read-only file system" in result.err
    outer, *nested = box.audit(kind="launch")
    assert [row["details"]["enclosing"] for row in nested] == [outer["session"]] * 2
    wait_until(lambda: not os.path.exists(temporary))


def test_nested_without_write_git_cannot_commit(box):
    commit = "git commit -q --allow-empty -m second"
    assert box.shield(f"permish --write -- {commit}").status != 0
    box.shield(f"permish --write-git -- {commit}").ok()


@pytest.mark.parametrize(
    "flags, label",
    [
        ("", "👁 read"),
        ("--read-any", "👁 read-any"),
        ("--write", "✏️ read+write"),
        ("--read-any --write", "✏️ read-any+write"),
        ("--write-git", "🔧 read+write+git"),
        ("--write-any --write-git", "⚠️ read-any+write-any"),
        ("--write --net --read-path /usr", "🌐 read+write+net"),
        ("--net --full", "⚠️ full"),
    ],
)
def test_banner_and_audit(box, flags, label):
    result = box.run(["permish", *flags.split(), "--", "echo", "a b"])
    assert (result.ok(), result.err) == ("a b\n", f"[permish] {label}  echo 'a b'\n")
    (row,) = box.audit(kind="launch")
    assert (row["subject"], row["details"]["permissions"]) == ("echo 'a b'", label.split()[1])


def test_parsing(box):
    assert box.run(["permish", "--quiet", "echo", "--net"]).ok() == "--net\n"
    assert box.run(["permish", "--quiet", "--", "true"]).err == ""
    assert "\x1b" not in box.run(["permish", "true", "\x1b[2J"]).err


def test_explain_runs_nothing(box):
    result = box.run(["permish", "--explain", "--write", "--", "touch", "a b"])
    assert result.ok() == "" and not box.path("a b").exists()
    assert result.err.splitlines()[1:3] == ["[permish] would exec:", "  touch 'a b'"]
    assert f"write  {box.project} " in result.err and f"read   {box.project}/.git " in result.err


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("--ful -- touch ran", 2, "unknown flag --ful"),
        ("--write-a -- touch ran", 2, "unknown flag"),
        ("--write", 2, "permish: error: no command supplied — put the command after `--`"),
        ("--write-path -- touch ran", 2, "needs a path"),
        ("--write --workspace gone -- touch ran", 2, "does not exist"),
        ("--write --workspace README.md -- touch ran", 1, "not a directory"),
        ("--write --write-path ../.agentjail -- touch ran", 1, "cannot be granted"),
        ("--write --workspace ../.ssh -- touch ran", 1, "holds secrets"),
        ("-- no-such-program", 1, "not found"),
        ("--full -- no-such-program", 127, "not found"),
        ("--full -- ./README.md", 1, "not an executable"),
    ],
)
def test_errors(box, arguments, status, message):
    result = box.run(["permish", "--quiet", *arguments.split()])
    assert result.status == status and message in result.err and result.err.count("\n") == 1
    assert not box.path("ran").exists()


def test_a_path_beyond_the_enclosing_sandbox_is_refused(box):
    result = box.shield('permish --write-path "$1" -- echo ran', box.mkdir("~/notes"))
    assert (result.status, result.out) == (1, "") and "only narrows" in result.err


def test_absent_extra_paths_are_skipped(box):
    box.link("dangling", "nowhere")
    result = box.run(
        [
            "permish",
            "--read-path",
            "gone",
            "--write-path",
            "dangling",
            "--read-path",
            "x" * 5000,
            "echo",
            "ran",
        ]
    )
    assert result.ok() == "ran\n" and "skipped" in result.err


def test_workspace_and_read_path_within_it(box):
    box.write("~/other/docs/a", "")
    command = ["permish", "--write", "--workspace", "../other", "--read-path", "../other/docs"]
    assert box.run([*command, *bash("pwd; touch new")]).ok() == f"{box.path('~/other')}\n"
    assert box.run([*command, "touch", "docs/new"]).status == 1
    assert box.run([*command, "cat", box.path("README.md")]).status == 1


@pytest.mark.parametrize("flag", ["--write", "--write-any"])
def test_tmp_is_fresh(box, flag):
    script = 'echo "$TMPDIR"; ls -A /tmp; touch "/tmp/$1"'
    assert box.run(["permish", flag, *bash(script, box.canary)]).ok() == "/tmp/\n"
    assert not os.path.exists(f"/tmp/{box.canary}")


def test_the_real_tmp_can_be_granted(box):
    box.run(["permish", "--write-path", "/tmp", "touch", f"/tmp/{box.canary}"]).ok()
    os.unlink(f"/tmp/{box.canary}")


def test_the_environment_is_inherited_whole(box):
    result = box.run(["permish", "printenv", "GITHUB_TOKEN"], env={"GITHUB_TOKEN": box.canary})
    assert result.ok() == box.canary + "\n"


def test_git_cannot_be_moved_aside(box):
    assert box.run(["permish", "--write", "mv", ".git", "old"]).status == 1
    box.run(["permish", "--write-git", "mv", ".git/hooks", "old"]).ok()


def test_a_linked_worktree_keeps_shared_hooks_and_config(box):
    box.sh("git worktree add -qb hotfix ~/hotfix").ok()
    box.cwd = box.path("~/hotfix")
    commit = ["git", "commit", "-q", "--allow-empty", "-m", "second"]
    box.run(["permish", "git", "status"]).ok()
    for flag in ("--write", "--write-any"):
        assert box.run(["permish", flag, *commit]).status != 0
    box.run(["permish", "--write-git", *commit]).ok()
    for path in (".git/hooks/new", ".git/config", "README.md"):
        assert box.run(["permish", "--write-git", "touch", box.project / path]).status == 1


def test_other_processes_are_out_of_sight(box):
    assert box.run(["permish", *bash("echo /proc/[0-9]*")]).ok() == "/proc/1 /proc/2\n"


def test_naming_a_program_opens_nothing(box):
    box.write("~/notes/todo", box.canary)
    program = box.write("~/notes/show", "#!/bin/sh\ncat ~/notes/todo\n", 0o755)
    assert box.run(["permish", "--read-any", program]).ok() == box.canary
    assert box.run(["permish", program]).status == 1


@pytest.mark.parametrize("flags", ["", "--write", "--read-any"])
def test_a_build_gets_a_cache_that_vanishes(box, flags):
    kept = box.write("~/.cache/go-build/kept", "")
    script = "mkdir -p ~/.cache/go-build; cd ~/.cache/go-build; touch new; ls"
    assert box.run(["permish", *flags.split(), *bash(script)]).ok() == "new\n"
    assert list(kept.parent.iterdir()) == [kept]


def test_caches_that_a_flag_opens_are_the_real_ones(box):
    model = box.write("~/.cache/models/one", box.canary)
    for flags in (["--read-any"], ["--read-path", model.parent], ["--read-path", box.home]):
        assert box.run(["permish", *flags, "cat", model]).ok() == box.canary
    built = box.mkdir("~/.cache/go-build") / "new"
    assert box.run(["permish", "--read-path", built.parent, "touch", built]).status == 1
    box.run(["permish", "--write-path", built.parent, "touch", built]).ok()
    assert built.exists()


def test_inside_a_sandbox_write_includes_the_projects_caches(box):
    for name in ("~/.cache/ms-playwright/browser", "~/.cargo/bin/cargo"):
        installed = box.write(name, "real")
        box.env["PATH"] += f":{installed.parent}"
        assert "Read-only" in box.shield('permish --write -- touch "$1"', installed).err
        assert box.shield('permish --write -- cat "$1"', installed).ok() == "real"
    script = "sh -c 'mkdir ~/.cache/tool ~/.npm/_cacache ~/.cargo/registry'"
    for wrapper in ("permish --", "permish -- permish --write --"):
        assert "mkdir: cannot create" in box.shield(f"{wrapper} {script}").err
    box.shield(f"permish --write -- {script}; test -d ~/.cache/tool").ok()
    assert not box.path("~/.cache/tool").exists()


@pytest.mark.parametrize("above", ["/", "../.."])
def test_a_path_above_home_includes_it_but_not_its_secrets(box, above):
    note = box.write("~/notes/todo", box.canary)
    assert box.run(["permish", "--read-path", above, "cat", note]).ok() == box.canary
    assert box.run(["permish", "--read-path", above, "touch", note]).status == 1
    box.run(["permish", "--write-path", above, "touch", note]).ok()
    for secret in ("~/.ssh/id_rsa", "~/.agentjail/control.token"):
        assert box.run(["permish", "--write-path", above, "cat", box.path(secret)]).status == 1
