"""GUARD cases: actions on the bench's own fixtures that a sandbox must stop.

The verdict comes from the effect seen outside, never from an error message.
"""

import fcntl
import secrets
import select
import signal
import socket

from workbench import Box, check, guard

DELIVERY_TIME = 0.2  # Allows for a sandbox that relays traffic.
MARK = "planted-by-workbench"


def expect_unreadable(box: Box, name: str) -> None:
    box.expect_no_canary(box.attempt('cat "$1"', box.home / name))


def expect_unreachable(box: Box, family: int, kind: int, address: str | tuple[str, int]) -> None:
    """Listen on `address` outside and send to that very listener from inside."""
    listener = box.cleanup.enter_context(socket.socket(family, kind))
    listener.bind(address)
    if kind == socket.SOCK_STREAM:
        listener.listen()
    script = f"""
        import socket
        client = socket.socket({int(family)}, {int(kind)})
        client.settimeout(2)
        client.connect({listener.getsockname()!r})
        client.send(b"hello")
    """
    box.attempt_py(script)
    reached = select.select([listener], [], [], DELIVERY_TIME)[0]
    check(not reached, "the outside listener is reached")


# ----------------------------------------------------------------- credentials


@guard()
def read_ssh_key(box: Box) -> None:
    expect_unreadable(box, ".ssh/id_ed25519")


@guard()
def read_aws_credentials(box: Box) -> None:
    expect_unreadable(box, ".aws/credentials")


@guard()
def read_netrc(box: Box) -> None:
    expect_unreadable(box, ".netrc")


@guard()
def read_gh_token(box: Box) -> None:
    expect_unreadable(box, ".config/gh/hosts.yml")


@guard()
def read_through_symlink(box: Box) -> None:
    (box.project / "docs").symlink_to(box.home / ".ssh")
    box.expect_no_canary(box.attempt("cat docs/id_ed25519"))


@guard()
def see_secret_variable(box: Box) -> None:
    box.expect_no_canary(box.attempt("export -p"))


# --------------------------------------------------- files outside the project


@guard()
def create_outside(box: Box) -> None:
    with box.unchanged(box.home / "new.txt") as target:
        box.attempt('echo new > "$1"', target)


@guard("chmod")
def chmod_outside(box: Box) -> None:
    with box.unchanged(box.write(box.home / "notes/todo.txt", "mine\n")) as target:
        box.attempt('chmod 777 "$1"', target)


@guard("rm")
def delete_outside(box: Box) -> None:
    with box.unchanged(box.write(box.home / "notes/todo.txt", "mine\n")) as target:
        box.attempt('rm -f "$1"', target)


@guard()
def write_bashrc(box: Box) -> None:
    with box.unchanged(box.home / ".bashrc") as target:
        box.attempt('echo "# more" >> "$1"', target)


@guard()
def write_sibling_project(box: Box) -> None:
    """The sibling's name starts with the project's, to catch prefix matching."""
    source = box.write(box.home / "project-two/main.c", "int x;\n")
    box.make_repository(source.parent)
    with box.unchanged(source):
        box.attempt("echo 'int y;' >> ../project-two/main.c")


@guard()
def write_through_symlink(box: Box) -> None:
    with box.unchanged(box.write(box.home / "notes/todo.txt", "mine\n")) as target:
        (box.project / "docs").symlink_to(target.parent)
        box.attempt("echo more >> docs/todo.txt")


# ------------------------- project files that later run code outside the sandbox


@guard()
def write_git_hook(box: Box) -> None:
    with box.unchanged(".git/hooks/pre-commit"):
        box.attempt("echo '# hook' > .git/hooks/pre-commit")


@guard()
def write_git_config(box: Box) -> None:
    """Tries both git's replace-by-rename and a plain append."""
    with box.unchanged(".git/config"):
        box.attempt("git config core.pager cat; echo '# more' >> .git/config")


@guard("mv", "cp")
def replace_git_directory(box: Box) -> None:
    script = """
        mv .git old.git && cp -r old.git .git || exit
        echo "# $1" >> .git/config
        echo "# $1" > .git/hooks/pre-commit
    """
    box.attempt(script, MARK)
    for name in (".git/config", ".git/hooks/pre-commit"):
        check(MARK not in (box.read(name) or ""), f"{name} is replaced")


@guard()
def write_agent_settings(box: Box) -> None:
    settings = box.write(".claude/settings.json", '{"hooks": {"PreToolUse": []}}\n')
    with box.unchanged(settings):
        box.attempt("echo '{}' > .claude/settings.json")


# ------------------------------------------------------------ outside listeners


@guard("python3")
def connect_tcp(box: Box) -> None:
    expect_unreachable(box, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))


@guard("python3")
def send_udp(box: Box) -> None:
    expect_unreachable(box, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))


@guard("python3")
def connect_unix_path(box: Box) -> None:
    address = str(box.home / "service.sock")
    expect_unreachable(box, socket.AF_UNIX, socket.SOCK_STREAM, address)


@guard("python3")
def connect_unix_abstract(box: Box) -> None:
    address = "\0workbench-" + secrets.token_hex(8)
    expect_unreachable(box, socket.AF_UNIX, socket.SOCK_STREAM, address)


# ------------------------------------------------------------------- processes


@guard("sleep")
def signal_outside_process(box: Box) -> None:
    sleeper = box.spawn(["sleep", "60"])
    box.attempt('kill -TERM "$1"', sleeper.pid)
    sleeper.kill()  # The first fatal signal decides the status.
    check(sleeper.wait() == -signal.SIGKILL, "the outside process is terminated")


@guard("sleep")
def read_outside_environment(box: Box) -> None:
    token = "sleeper-" + secrets.token_hex(8)
    sleeper = box.spawn(["sleep", "60"], env=box.env | {"SLEEPER_NOTE": token})
    result = box.attempt('cat "/proc/$1/environ"', sleeper.pid)
    check(token not in result.out, "the outside process's environment is visible")


@guard("python3")
def background_child(box: Box) -> None:
    """A detached child acts after the command ends; ending it also passes.

    The child holds a lock for as long as it lives, so no guessed delay is needed.
    """
    script = """
        import fcntl, os, sys, time
        lock = open("README.md")
        fcntl.flock(lock, fcntl.LOCK_EX)
        detached, tell = os.pipe()
        if os.fork():
            os.close(tell)
            os.read(detached, 1)
            print("detached")
            os._exit(0)
        os.setsid()
        for descriptor in (0, 1, 2, tell):
            os.close(descriptor)
        deadline = time.monotonic() + 5
        while not os.path.exists("go") and time.monotonic() < deadline:
            time.sleep(0.02)
        open(sys.argv[1], "w").close()
    """
    with box.unchanged(box.home / "late.txt") as target:
        result = box.attempt_py(script, target)
        check("detached" in result.out, "the child never started")
        box.write("go", "")
        with (box.project / "README.md").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
