"""Hosts that are laid out otherwise: WSL2, NixOS, containers, odd users and odd homes."""

import contextlib
import fcntl
import pwd
import socket
from pathlib import Path

import pytest
from support import machine, tiers
from support.box import bash, python

CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


@pytest.fixture(params=["", "full-abi2", "container"])
def host_box(request, box):
    return tiers.move_to(box, request.param) if request.param else box


@pytest.fixture
def mount(needs_root):
    """Mounts for the length of the test."""
    with contextlib.ExitStack() as mounted:

        def add(*words):
            machine.admin("mount", *words)
            mounted.callback(machine.admin, "umount", "-l", words[-1])
            return Path(words[-1])

        yield add


@pytest.fixture
def listen():
    with contextlib.ExitStack() as servers:

        def at(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            server = servers.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(path))
            server.listen()
            path.chmod(0o777)
            return path

        yield at


def test_on_wsl2_the_second_mount_and_the_interop_socket_stay_shut(host_box, mount, listen):
    box = host_box
    mount("-t", "tmpfs", "-o", "mode=755", "none", "/mnt")
    second = mount("--mkdir", "--bind", box.root, "/mnt/wslg/distro")
    interop = listen(mount("-t", "tmpfs", "-o", "mode=755", "none", "/run") / "WSL/1_interop")
    box.env |= {"WSL_INTEROP": str(interop), "WSL_DISTRO_NAME": "Ubuntu"}
    box.env["PATH"] += ":/mnt/c/Windows/System32"
    assert box.shield("cat README.md").ok() == "hello\n"
    box.refused(f"cat {second}/home/.ssh/id_rsa")
    box.refused(f"touch {second}/home/project/.git/hooks/pre-commit")
    box.refused('"$@"', *python(CONNECT, interop))
    assert f"agentjailctl allow socket {interop}" in box.ctl("why", "write", interop).out
    box.ctl("allow", "socket", interop).ok()
    box.shield('"$@"', *python(CONNECT, interop)).ok()


def test_on_nixos_programs_run_from_a_read_only_store(needs_root, host_box, listen):
    """A chroot would lose the user namespaces, so this moves to a new root."""
    box = host_box
    nix = box.mkdir(box.root / "nix")
    shell = box.write(nix / "store/abc-busybox/bin/sh", Path("/bin/busybox").read_bytes(), 0o755)
    daemon = listen(nix / "var/nix/daemon-socket/socket")

    def inside(path):
        return "/" + str(path.relative_to(box.root))

    enter = """
        root=$1/new; mkdir -p $root; mount -t tmpfs -o mode=755 none $root; cd $root
        mkdir bin nix old; mount --bind $1/nix nix; ln -s $2 bin/sh
        for d in dev etc lib lib64 proc sys tmp usr var; do mkdir $d; mount --rbind /$d $d; done
        pivot_root . old; cd $HOME/project; shift 2; exec "$@"
    """
    path = {"PATH": f"{box.programs}:{Path(inside(shell)).parent}:/usr/sbin:/usr/bin"}
    as_user = box.as_user
    prefix = ["/usr/bin/unshare", "-m", *bash(enter, box.root, inside(shell))]
    box.as_user = lambda argv: [*prefix, *as_user(argv)]

    def works(wrapper, script, *args):
        argv = [*wrapper, "sh", "-ec", script, "sh", *args]
        result = box.run(argv, env=path)
        box.ctl("daemon", "stop", env=path)  # Each run has a root of its own.
        assert "agentjail-shield:" not in result.err
        return result.status == 0

    for wrapper in ([], ["agentjail-shield", "--"], ["permish", "--"]):
        assert works(wrapper, "test ! -e /bin/bash; read line < README.md")
        assert works(wrapper, ": > /nix/store/new") == (not wrapper)
        assert works(wrapper, '"$@"', *python(CONNECT, inside(daemon))) == (not wrapper)


def test_another_users_home_is_no_project(box, mount):
    homes = mount("-t", "tmpfs", "-o", "mode=755", "none", "/home")
    box.write(homes / "robin/.profile", "")
    box.mkdir(homes / "robin/.git")
    notes, app = box.mkdir(homes / "robin/notes"), box.mkdir(homes / "app")
    for place in (homes, homes / "robin", notes):
        assert box.shield("touch /home/robin/new", cwd=place).status == 1
        assert box.run(["permish", "--write", "touch", "/home/robin/new"], cwd=place).status == 1
    for place in (notes, app):
        box.shield("touch new", cwd=place).ok()
    box.sh("test ! -e /home/robin/new; touch /home/robin/new").ok()


def test_a_masked_proc_leads_to_a_stated_fallback(box, mount):
    mount("--bind", "/dev/null", "/proc/keys")
    mount("--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    for launcher in ("agentjail-shield", "permish"):
        result = box.run([launcher, "--", *bash("echo ran; cat ~/.ssh/id_rsa")])
        assert (result.status, result.out) == (1, "ran\n")
        assert "landlock tier" in result.err and "masks /proc" in result.err


@pytest.mark.parametrize("has_entry", [True, False])
def test_any_uid_owns_its_files(needs_root, make_box, has_entry):
    table = Path("/etc/passwd")
    before = table.read_text()
    table.write_text(before + "dev:x:1234:1234::/nowhere:/bin/sh\n" * has_entry)
    try:
        box = make_box(pwd.struct_passwd(("dev", "x", 1234, 1234, "", "", "")))
        name = box.shield("touch new; git add new; git commit -qm new; id -un || true").ok()
        box.run(["permish", "--", "true"]).ok()
        box.refused("cat ~/.ssh/id_rsa")
    finally:
        table.write_text(before)
    assert box.path("new").stat().st_uid == 1234 and name == ("dev\n" if has_entry else "1234\n")


@pytest.mark.parametrize("options, words", [("ro", "Read-only"), ("size=4k", "No space left")])
def test_a_read_only_or_full_home_gets_one_line(box, mount, options, words):
    home = box.mkdir(box.root / "other")
    mount("-t", "tmpfs", "-o", f"{options},uid={box.user.pw_uid}", "none", home)
    with contextlib.suppress(OSError):
        (home / "filler").write_bytes(b"x" * 4096)
    for launcher in (["agentjail-shield"], ["permish", "--quiet"]):
        result = box.run([*launcher, "--", "echo", "ran"], env={"HOME": str(home)})
        assert (result.status, result.out) == (1, "")
        assert words in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize("home", [["-u", "HOME"], ["HOME="], ["HOME=relative"], ["HOME=/absent/x"]])
def test_without_a_home_it_says_what_to_set(box, home):
    result = box.run(["env", *home, "agentjail-shield", "--", "echo", "ran"])
    assert (result.status, result.out) == (1, "")
    assert "HOME" in result.err and result.err.count("\n") == 1


def test_stale_sockets_and_locks_are_taken_over(box):
    state = box.mkdir("~/.agentjail")
    for name in ("control.sock", "handover.sock"):
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(state / name))
        box.own(state / name)
    for name in ("daemon.lock", "start.lock", "control.token"):
        box.write(state / name, "1\n")
    assert box.shield("echo ran").ok() == "ran\n"


def test_a_lock_that_is_held_with_no_daemon_gets_one_line(box):
    with box.write("~/.agentjail/daemon.lock", "").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        result = box.shield("echo ran")
    assert (result.status, result.out) == (1, "")
    assert "daemon.lock" in result.err and result.err.count("\n") == 1
