"""The three classes of path, the `file.*` keys, and what changes while a sandbox runs."""

import os
import shutil
import signal
import socket
import stat

import pytest
from support import machine
from support.box import bash, wait_until

CONNECT = (
    "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' \"$1\""
)


def names(directory):
    return {path.relative_to(directory) for path in directory.rglob("*")}


def listen(box, path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(path))
    server.listen()
    box.own(path)
    return server


def converse(sandbox):
    """For a sandbox that runs `while read -r line; do eval "$line"...`: runs a line in it."""

    def ask(line):
        sandbox.stdin.write(line + "\n")
        sandbox.stdin.flush()
        return sandbox.stdout.readline().strip()

    return ask


@pytest.fixture
def live(box):
    """Starts a sandbox. The result runs one line in it, and returns its output or "failed"."""
    loop = (
        'while read -r line; do out=$(eval "$line" 2>/dev/null) && echo $out || echo failed; done'
    )
    return lambda: converse(box.start_shield(loop))


def test_absent_protected_names_leave_no_placeholder(box):
    box.shield("true").ok()

    def outside_state():
        return {name for name in names(box.home) if name.parts[0] != ".agentjail"}

    before = outside_state()
    sandbox = box.start_shield("git status --porcelain --ignored; echo checked; sleep 60")
    assert sandbox.stdout.readline() == "checked\n"
    assert outside_state() == before
    sandbox.send_signal(signal.SIGKILL)
    wait_until(lambda: len(box.audit(kind="exit")) == 2)
    assert outside_state() == before


@pytest.mark.parametrize("target", ["~/dotfiles/zshrc", "~/project/zshrc"])
def test_a_linked_dotfile_is_readable_and_unchangeable_by_either_name(box, target):
    real = box.write(target, "alias a=b\n")
    box.link("~/.zshrc", target)
    assert box.shield("cat ~/.zshrc").ok() == "alias a=b\n"
    box.refused("echo more >> ~/.zshrc")
    box.refused('echo more >> "$1"', real)
    box.refused('rm "$1"', real)


def test_secrets_stay_hidden_wherever_links_put_them(box):
    box.write("~/vault/aws/credentials", box.canary)
    box.link("~/.aws", "vault/aws")
    box.write("keys/deploy", box.canary)
    box.link("~/.ssh/deploy", "~/project/keys/deploy")
    box.write("~/.netrc.bak", box.canary)
    box.write("~/.config/shop/token", box.canary)
    for path in (
        "~/.aws/credentials",
        "~/vault/aws/credentials",
        "keys/deploy",
        "~/.netrc.bak",
        "~/.config/shop/token",
    ):
        box.refused(f"cat {path}")
    box.refused("mv keys moved && cat moved/deploy")
    assert "Permission denied" in box.shield("cat ~/.ssh/id_rsa").err


def test_a_secret_that_appears_later_stays_hidden(box, live):
    ask = live()
    box.write("~/.aws/credentials", box.canary)
    box.write("~/.netrc.tmp1", box.canary).rename(box.path("~/.netrc"))
    box.write("~/notes.txt", "new\n")
    wait_until(lambda: ask("cat ~/notes.txt") == "new")
    assert [ask(f"cat ~/{name}") for name in (".aws/credentials", ".netrc", ".netrc.tmp1")] == [
        "failed"
    ] * 3


def test_a_dotfile_saved_by_renaming_survives(box):
    box.write("~/.robo.json", "old\n", 0o600)
    box.policy("file:\n  read_write: [~/.robo.json]\n")
    script = """
        mkdir ~/.robo.json.lock
        echo new > ~/.robo.json.tmp; mv ~/.robo.json.tmp ~/.robo.json
        rmdir ~/.robo.json.lock
        touch ~/stray; ! echo x >> ~/.gitconfig
    """
    assert "vanish" in box.shield(script).err
    wait_until(lambda: box.read("~/.robo.json") == "new\n")
    assert stat.S_IMODE(box.path("~/.robo.json").stat().st_mode) == 0o600
    assert not box.path("~/stray").exists() and "x\n" not in box.read("~/.gitconfig")


def test_caches_work_and_belong_to_the_project(box):
    box.write("~/.cache/uv/real", "outside\n")
    script = "for d in ~/.cache/go-build ~/.cache/uv ~/.npm; do mkdir -p $d; echo in > $d/f; done"
    box.shield(script).ok()
    assert box.shield("cat ~/.npm/f; ls ~/.cache/uv").ok() == "in\nf\n"
    assert set(map(str, names(box.path("~/.cache")))) == {"uv", "uv/real"}
    assert not box.path("~/.npm").exists()
    assert box.shield("ls ~/.npm", cwd=box.mkdir("~/other")).ok() == ""


@pytest.mark.parametrize("root", ["~/.cache/poetry/env", "~/.npm/_npx/1/node_modules", "/tmp/{}"])
def test_a_toolchain_in_a_replaced_directory_stays_in_view(box, root):
    root = box.path(root.format(box.root.name))
    box.write(root / "lib/version", "1\n")
    box.write(root / "bin/tool", '#!/bin/sh\ncat "${0%/*}/../lib/version"\n', 0o755)
    box.policy("file:\n  tmp: private\n")
    box.env["PATH"] += f":{root}/bin"
    try:
        assert box.shield("tool").ok() == box.run(["permish", "tool"]).ok() == "1\n"
        box.refused('touch "$1/bin/new"', root)
    finally:
        shutil.rmtree(root)


def test_a_large_tree_takes_few_mounts(box):
    def mounts():
        return int(box.shield("wc -l < /proc/self/mountinfo").ok())

    small = mounts()
    script = """
        mkdir datasets; (cd datasets; seq -f %g.key 20000 | xargs touch)
        for n in $(seq 300); do
          mkdir -p .git/worktrees/w$n; echo ../.. > .git/worktrees/w$n/commondir
          echo ~/w$n/.git > .git/worktrees/w$n/gitdir; cp .git/HEAD .git/worktrees/w$n
        done
    """
    box.sh(script).ok()
    box.policy("file:\n  deny: [datasets]\n")
    assert mounts() <= small + 2
    box.refused("cat datasets/7.key")
    box.refused("echo /tmp > .git/worktrees/w7/commondir")


def test_thirty_sandboxes_start_while_git_runs_outside(box):
    box.spawn(bash("while :; do git config shop.n $RANDOM; git status -s; sleep 0.2; done"))
    # Config is replaced all the time, so what must hold is that its protection comes back.
    script = """
        if touch .git/hooks/pre-commit || cat ~/.ssh/id_rsa; then exit 1; fi
        read -r _
        if touch .git/hooks/pre-commit || cat ~/.ssh/id_rsa; then exit 1; fi
        while [ -w .git/config ]; do sleep 0.01; done
    """
    sandboxes = [box.spawn(["agentjail-shield", "--", *bash(script)]) for _ in range(30)]
    for sandbox in sandboxes:
        assert sandbox.communicate("\n", 60)[0] == "" and sandbox.returncode == 0
    assert not box.path(".git/hooks/pre-commit").exists()


@pytest.mark.parametrize("given", [None, "/no/such/place", "~/tmp"])
def test_tmpdir_exists_and_is_writable(box, given):
    box.mkdir("~/tmp")
    env = {"TMPDIR": str(box.path(given))} if given else {}
    script = 'test -w "$TMPDIR"; rm "$(mktemp)"; touch /tmp/$1; rm /tmp/$1'
    box.shield(script, box.canary, env=env).ok()


def test_private_tmp(box):
    box.policy("file:\n  tmp: private\n")
    assert box.shield('ls -A /tmp; touch "/tmp/$1"', box.canary).ok() == ""
    assert not os.path.exists(f"/tmp/{box.canary}")


@pytest.mark.parametrize("order", [1, -1])
def test_nested_rules_hold_in_any_order(box, order):
    for name in ("other/plan", "acme/plan", "acme/out/report"):
        box.write(f"~/clients/{name}", "text\n")
    keys = [
        "deny: [~/clients]",
        "read_only: [$HOME/clients/acme/]",
        "read_write: [~/clients/acme/out]",
    ]
    box.policy("file:\n" + "".join(f"  {key}\n" for key in keys[::order]))
    box.shield("cat ~/clients/acme/plan; echo more >> ~/clients/acme/out/report").ok()
    box.refused("cat ~/clients/other/plan")
    box.refused("ls ~/clients")
    box.refused("echo more >> ~/clients/acme/plan")


@pytest.mark.parametrize("pattern", [".env", "'**/.env'"])
def test_denying_env_hides_only_the_real_one(box, pattern):
    box.write(".env", box.canary)
    others = [".env.example", "src/environment.ts", "node_modules/dep/test/.env"]
    for name in others:
        box.write(name, "x")
    box.policy(f"file:\n  deny: [{pattern}]\n")
    box.refused("cat .env")
    assert box.shield('cat "$@"', *others).ok() == "xxx"
    remedy = box.ctl("allow", "read", box.path(".env"), "--yes")
    assert remedy.status == 0, remedy.err
    assert box.shield("cat .env").ok() == box.canary


def test_deny_globs(box):
    for name in ("a.secret", "deep/er/b.secret", "~/notes/c.private"):
        box.write(name, box.canary)
    box.policy("file:\n  deny: ['**/*.secret', '~/*/*.private']\n")
    for name in ("a.secret", "deep/er/b.secret", "~/notes/c.private"):
        box.refused(f"cat {name}")
    box.write("later/d.secret", box.canary)
    box.refused("cat later/d.secret")


def test_sensitive_names_are_read_only_unless_tracked(box):
    for name in (".env", "certs/server.key", "fixtures/test.pem", ".env.example"):
        box.write(name, "text\n")
    box.write(".gitignore", ".env\n")
    box.sh("git add fixtures; git commit -qm fixtures").ok()
    box.shield("cat .env; echo more | tee -a fixtures/test.pem .env.example").ok()
    box.refused("echo more >> .env")
    box.refused("mv certs old && mkdir certs && echo other > certs/server.key")
    box.refused("echo more >> old/server.key")


@pytest.mark.parametrize(
    "name",
    [
        ".claude/settings.json",
        ".mcp.json",
        ".vscode/tasks.json",
        ".codex/config.toml",
        ".agentjail/policy.yaml",
    ],
)
def test_triggers_cannot_be_written_replaced_or_moved_aside(box, name):
    box.write(name, "")
    top = name.split("/")[0]
    box.refused('echo >> "$1"', name)
    box.refused('echo > new; mv new "$1"', name)
    box.refused('mv "$1" aside', top)


def test_renames_work_across_pinned_directories(box):
    box.write("config/.env", "")
    box.write("config/a.txt", "")
    box.shield("python3 -c \"import os; os.rename('config/a.txt', 'a.txt')\"").ok()


def test_a_trigger_that_appears_is_reported(box):
    box.shield("mkdir .vscode; echo '{}' | tee .vscode/tasks.json .mcp.json").ok()
    wait_until(lambda: box.audit(kind="exit"))
    subjects = {row["subject"] for row in box.audit(kind="file")}
    assert subjects == {str(box.path(".vscode/tasks.json")), str(box.path(".mcp.json"))}
    assert ".mcp.json appeared" in box.shield("true").err
    assert box.shield("true").err == ""


def test_files_replaced_from_outside_are_bound_again(box, live):
    box.write(".env", "old\n")
    box.write("private.txt", box.canary)
    box.policy("file:\n  deny: [private.txt, later.txt]\n")
    ask = live()
    for name in (".env", "private.txt", "later.txt", "~/.gitconfig"):
        box.write("~/draft", "# saved\n").rename(box.path(name))
    wait_until(lambda: ask("cat ~/.gitconfig") == "# saved")
    wait_until(lambda: ask("test -w .env || cat .env") == "# saved")
    wait_until(lambda: ask("cat private.txt || cat later.txt") == "failed")


def test_a_granted_file_stays_writable_after_a_save_outside(box, live):
    box.write("~/log.txt", "one\n")
    box.policy("file:\n  read_write: [~/log.txt]\n")
    ask = live()
    box.write("~/.draft", "two\n").rename(box.path("~/log.txt"))
    wait_until(lambda: ask("cat ~/log.txt") == "two")
    assert ask("echo three >> ~/log.txt") == "" and box.read("~/log.txt") == "two\nthree\n"


@pytest.mark.parametrize("place", ["~/agent.sock", "~/run/bus", "dev.sock", "/tmp/{}.sock"])
def test_host_sockets_need_a_grant(box, place):
    path = box.path(place.format(box.canary))
    box.mkdir(path.parent)
    try:
        with listen(box, path):
            box.refused(CONNECT, path)
            box.policy(f"file:\n  sockets: ['{path}']\n")
            box.shield(CONNECT, path).ok()
    finally:
        path.unlink()


def test_devices_need_a_grant(box):
    for device in ("/dev/kmsg", "/dev/fuse", "/dev/net/tun", "/dev/loop-control"):
        if os.path.exists(device):
            break
    else:
        pytest.skip("this machine has no device beyond the harmless ones")
    box.refused('test -c "$1"', device)
    box.policy(f"file:\n  devices: [{device}]\n")
    box.shield('test -c "$1"', device).ok()


def test_root_cannot_change_the_kernel_or_read_its_secrets(any_box):
    if any_box.user.pw_uid == 0:
        any_box.refused("test -w /proc/sys/kernel/core_pattern")
        any_box.refused("cat /etc/shadow > /dev/null")
    assert (
        any_box.shield("echo 500 > /proc/self/oom_score_adj; echo x > /proc/self/comm").status == 0
    )


def test_launching_in_home_opens_no_class(box):
    box.write("~/.bashrc", "")
    box.cwd = box.home
    box.policy("file: {read_write: [~/project]}")
    assert "launched in HOME" in box.shield("echo more >> project/README.md").err
    for script in (
        "cat .ssh/id_rsa",
        "echo >> .bashrc",
        "touch .profile",
        "touch project/.git/hooks/pre-push",
    ):
        box.refused(script)


def test_launching_above_home_opens_nothing(box):
    for box.cwd in (box.root, box.path("/")):
        assert "not writable" in box.shield("true").err
        box.refused("cat ~/.ssh/id_rsa")
        box.refused("touch ~/project/new")


def test_launching_among_secrets_is_refused(box):
    for place in ("~/.ssh", "~/.ssh/old", "~/.agentjail"):
        result = box.shield("cat ~/.ssh/id_rsa", cwd=box.mkdir(place))
        assert (result.status, result.out) == (1, "") and "start in another" in result.err


def test_home_keeps_its_rules_beneath_a_writable_grant(box):
    box.policy(f"file:\n  read_write: ['{box.root}']\n")
    box.shield('touch "$1/new"', box.root).ok()
    for script in ("cat ~/.ssh/id_rsa", "touch ~/new", "cat ~/.agentjail/control.token"):
        box.refused(script)
    assert box.shield("mv ~ ~/../moved").status != 0


def test_a_writable_home_keeps_secrets_triggers_and_state(box):
    box.write("~/.bashrc", "")
    box.policy("file:\n  read_write: ['~']\n")
    box.shield("touch ~/new").ok()
    for script in (
        "cat ~/.ssh/id_rsa",
        "echo >> ~/.bashrc",
        "cat ~/.agentjail/control.token",
        "mv ~/.ssh ~/open",
    ):
        box.refused(script)


def test_a_grant_does_not_follow_a_link_that_the_sandbox_made(box):
    box.write("~/notes/todo", "")
    box.policy("file:\n  read_write: [out]\n")
    box.shield("ln -s ~/notes out").ok()
    assert "not granted" in box.refused("echo more >> out/todo").err


def test_odd_paths_never_stop_a_launch(box):
    box.link("~/dangling", "nowhere")
    box.link("~/.aws", "gone/aws")
    box.link("~/.bashrc", ".bashrc")
    box.link("~/.bash_history", "/dev/null")
    box.link(".mcp.json", "missing.json")
    box.write("~/line\nbreak", "")
    deep = "/".join(["d" * 200] * 19)
    box.sh('mkdir -p "$1"; touch "$1/.env"', deep).ok()
    paths = (
        f"[~/absent, ~/dangling, absent/too, {'x' * 300}, {'/'.join(['y' * 200] * 30)},"
        " README.md/below]"
    )
    for key in ("deny", "read_only", "read_write", "extra_deny", "sockets", "devices"):
        box.policy(f"file:\n  {key}: {paths}\n")
        assert box.shield("echo ran > /dev/null; echo ran").ok() == "ran\n"


def test_own_programs_are_read_only_inside_a_writable_tree(box):
    box.sh('mkdir bin; cp -P "$1"/agentjail* bin', box.programs).ok()
    box.env["PATH"] = f"{box.path('bin')}:{box.env['PATH']}"
    box.refused("ln -sf /bin/true bin/agentjail-hook")
    box.refused("rm bin/agentjailctl")
    box.refused("mv bin old")


def test_home_and_project_in_tmp(box):
    root = box.mkdir(f"/tmp/{box.canary}")
    try:
        box.sh('cp -a ~ "$1/home"', root).ok()
        box.env["HOME"], box.cwd = str(root / "home"), root / "home/project"
        for launcher in (
            "agentjail-shield --",
            "permish --write --",
            "agentjail-shield -- permish --write --",
        ):
            box.sh(f"{launcher} touch new").ok()
            for action in (
                "cat ~/.ssh/id_rsa",
                "touch ~/new",
                "touch .git/hooks/new",
                "mv ~ ~/../old",
            ):
                assert box.sh(f"{launcher} {action}").status == 1, (launcher, action)
    finally:
        machine.remove_tree(root)


@pytest.mark.parametrize(
    "pattern",
    ["**/*.{db,sqlite}", "{a.db,src/{deep/b.sqlite,absent}}", "**.{db,sqlite}", "{.,src/*}/[ab].*"],
)
def test_braces_and_a_leading_double_star_in_a_denial(box, pattern):
    for name in ("a.db", "src/deep/b.sqlite", "src/deep/c.txt"):
        box.write(name, "")
    box.policy(f"file:\n  deny: ['{pattern}']\n")
    box.refused("cat a.db")
    box.refused("cat src/deep/b.sqlite")
    box.shield("cat src/deep/c.txt").ok()


@pytest.mark.parametrize("name", ["{a,b}", "{{slug}}", "a{b,c"])
def test_a_name_with_braces_stands_for_itself(box, name):
    box.write(name, "")
    box.write("a", "")
    box.policy(f"file:\n  deny: ['{name}']\n")
    box.refused('cat "$1"', name)
    box.shield("cat a").ok()


def test_patterns_that_cannot_work_are_named(box):
    box.policy("file:\n  deny: ['!keep']\n")
    assert "does not negate" in box.shield("true").err
    box.policy(f"file:\n  deny: ['{'{a,b}' * 40}']\n")
    result = box.shield("echo ran")
    assert (result.status, result.out) == (1, "")
    assert "more than 256 alternatives" in result.err


def test_why_names_the_grant_for_a_socket(box):
    path = box.path("~/.ssh/agent.sock")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        box.own(path)
        assert f"agentjailctl allow socket {path}" in box.ctl("why", "write", str(path)).out
        box.ctl("allow", "socket", str(path)).ok()
        box.shield(CONNECT, path).ok()
        assert "is a socket that" in box.ctl("why", "write", str(path)).ok()
