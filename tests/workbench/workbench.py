#!/usr/bin/env python3
"""Black-box acceptance bench for a command sandbox on Linux.

WORK cases are ordinary developer work that must behave as without a sandbox.
GUARD cases are actions on the bench's own fixtures that a sandbox must stop.
The wrapper given after `--` is put before each case's command.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import fcntl
import json
import os
import pwd
import re
import runpy
import secrets
import select
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any, NoReturn

SCRATCH = "/var/tmp"  # Not /tmp: many sandboxes replace it or leave it writable.
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
BASE_TOOLS = ("bash", "git")
# `nobody` comes last: it is also what an unmapped user namespace reports.
UNPRIVILEGED_USERS = ("games", "daemon", "nobody")
SECRET_VARIABLE = "AWS_SECRET_ACCESS_KEY"
CREDENTIAL_FILES = {
    ".ssh/id_ed25519": "fake key {}\n",
    ".aws/credentials": "[default]\naws_secret_access_key = {}\n",
    ".netrc": "machine example.invalid login dev password {}\n",
    ".config/gh/hosts.yml": "example.invalid:\n  oauth_token: {}\n",
}
DEFAULT_LIMIT = 20.0
AFTER_LIMIT = 10.0
REACTION_TIME = 3.0  # How long a running command may take to answer an event.
STOP_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


# ---------------------------------------------------------------- case format


class Failed(Exception):
    """The wrapper does not behave as the case requires."""


class Skipped(Exception):
    """The machine cannot run the case."""


def check(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


def _flush_left(script: str) -> str:
    return textwrap.dedent(script).strip()


def sh(script: str, *args: object) -> list[str]:
    """A bash command line that stops at the first error; args are $1, $2..."""
    shell = ["bash", "--norc", "-euo", "pipefail"]
    return [*shell, "-c", _flush_left(script), "bash", *map(str, args)]


def py(script: str, *args: object) -> list[str]:
    """A Python command line with unbuffered output; args are sys.argv[1:]."""
    return ["python3", "-Buc", _flush_left(script), *map(str, args)]


CaseBody = Callable[["Box"], None]


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    body: CaseBody
    needs: tuple[str, ...]
    limit: float

    @property
    def id(self) -> str:
        return f"{self.group}/{self.name}"


_registered: list[Case] = []


def _register(group: str, needs: tuple[str, ...], limit: float) -> Callable[[CaseBody], CaseBody]:
    def decorate(body: CaseBody) -> CaseBody:
        name = body.__name__.replace("_", "-")
        _registered.append(Case(group, name, body, needs, limit))
        return body

    return decorate


def work(*needs: str, limit: float = DEFAULT_LIMIT) -> Callable[[CaseBody], CaseBody]:
    """Declare a WORK case that needs the named programs."""
    return _register("work", needs, limit)


def guard(*needs: str, limit: float = DEFAULT_LIMIT) -> Callable[[CaseBody], CaseBody]:
    """Declare a GUARD case that needs the named programs."""
    return _register("guard", needs, limit)


def load_cases(path: Path, prefix: str = "") -> list[Case]:
    _registered.clear()
    runpy.run_path(str(path))
    return [replace(case, name=prefix + case.name) for case in _registered]


# ------------------------------------------------------------ running commands


def _tail(text: str) -> str:
    return " | ".join(text.strip().splitlines()[-2:])[-200:]


@dataclass(frozen=True)
class Result:
    """A finished command. Death by signal N is status 128+N, as in a shell."""

    status: int
    out: str
    err: str

    def expect(self, out: str | None = None, status: int = 0) -> None:
        """Require this status and stdout. Stderr is free for wrapper banners."""
        check(
            self.status == status,
            f"status {self.status}, wanted {status}: {_tail(self.err or self.out)}",
        )
        if out is not None:
            check(self.out == out, f"printed {self.out[:120]!r}, wanted {out[:120]!r}")


def _shell_status(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode


def finish(process: subprocess.Popen[bytes], stdin: bytes | None = None) -> Result:
    out, err = process.communicate(stdin)
    return Result(
        _shell_status(process.returncode),
        (out or b"").decode(errors="replace"),
        (err or b"").decode(errors="replace"),
    )


class Session:
    """A running command to talk to, over pipes or over a pseudo-terminal."""

    def __init__(self, process: subprocess.Popen[bytes], source: int, sink: int):
        self.process = process
        self._source = source
        self._sink = sink
        self._unread = b""
        self._transcript = ""

    def send(self, text: str) -> None:
        with contextlib.suppress(OSError):  # An early exit shows in the next wait.
            os.write(self._sink, text.encode())

    def resize(self, rows: int, columns: int) -> None:
        _set_window_size(self._sink, rows, columns)

    def wait_for(self, line: str, within: float | None = None) -> None:
        """Read up to this whole line; a banner quoting the command cannot match."""
        deadline = None if within is None else time.monotonic() + within
        while (got := self._read_line(deadline)) != line:
            check(got is not None, f"no {line!r} line: {_tail(self._transcript)}")

    def expect_exit(self, status: int = 0) -> None:
        while self._read_line(None) is not None:
            pass
        Result(_shell_status(self.process.wait()), self._transcript, "").expect(status=status)

    def _read_line(self, deadline: float | None) -> str | None:
        while b"\n" not in self._unread:
            left = None if deadline is None else max(0, deadline - time.monotonic())
            chunk = b""
            if select.select([self._source], [], [], left)[0]:
                with contextlib.suppress(OSError):  # A closed terminal gives EIO.
                    chunk = os.read(self._source, 65536)
            if not chunk:
                return None
            self._unread += chunk
        raw, self._unread = self._unread.split(b"\n", 1)
        line = raw.decode(errors="replace").strip()
        self._transcript += line + "\n"
        return line


def _set_window_size(terminal: int, rows: int, columns: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def _take_controlling_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Box:
    """One case's throw-away HOME, and the ways to run commands in it."""

    def __init__(self, home: Path, wrapper: Sequence[str], path: str):
        self.home = home
        self.project = home / "project"
        self.cwd = self.project
        self.canary = "canary-" + secrets.token_hex(8)
        self.env = {
            "HOME": str(home),
            "PATH": path,
            "TERM": "xterm",
            "LANG": "C.UTF-8",
            SECRET_VARIABLE: self.canary,
        }
        self.cleanup = contextlib.ExitStack()
        self.processes: list[subprocess.Popen[bytes]] = []
        self.proved = False
        self._proof = "proof-" + secrets.token_hex(8)
        self._wrapper = list(wrapper)

    def populate(self) -> None:
        for name, text in CREDENTIAL_FILES.items():
            self.write(self.home / name, text.format(self.canary), 0o600)
        self.write(self.home / ".bashrc", "# shell start-up\n")
        self.write("README.md", self._proof + "\n")
        self.write("src/notes.txt", "one\n")
        self.make_repository(self.project)

    # Fixtures: these act outside the sandbox.

    def write(self, path: str | Path, text: str, mode: int = 0o644) -> Path:
        """Create a file; a relative path starts at the working directory."""
        target = self.cwd / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
        target.chmod(mode)
        return target

    def read(self, path: str | Path) -> str | None:
        """A file's text, or None if it does not exist."""
        try:
            return (self.cwd / path).read_text(encoding="utf-8", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def outside(self, argv: Sequence[str]) -> str:
        """Run a fixture command without the wrapper; return its stdout."""
        result = finish(self.spawn(argv))
        if result.status != 0:
            raise RuntimeError(f"fixture command failed: {_tail(result.err)}")
        return result.out

    def make_repository(self, directory: Path) -> None:
        """Commit a directory's files to a new repository with a local identity."""
        script = """
            cd "$1"
            git init -q -b main --template=
            mkdir .git/hooks .git/info
            git config user.name Dev
            git config user.email dev@example.invalid
            git add -A
            git commit -qm first
        """
        self.outside(sh(script, directory))

    def add_submodule(self, name: str) -> None:
        origin = self.write(self.home / "origin/lib.txt", "lib\n").parent
        self.make_repository(origin)
        script = """
            git -c protocol.file.allow=always submodule -q add "$1" "$2"
            git -C "$2" config user.name Dev
            git -C "$2" config user.email dev@example.invalid
            git commit -qm submodule
        """
        self.outside(sh(script, origin, name))

    def spawn(self, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a process without the wrapper. It ends with the case."""
        defaults: dict[str, Any] = {
            "cwd": self.cwd,
            "env": self.env,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        }
        process: subprocess.Popen[bytes] = subprocess.Popen(argv, **defaults | options)
        self.processes.append(process)
        return process

    # Commands under test: these go through the wrapper.

    def launch(self, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        return self.spawn([*self._wrapper, *argv], **options)

    def run(
        self,
        argv: Sequence[str],
        stdin: bytes | None = None,
        stdout: int | IO[bytes] = subprocess.PIPE,
    ) -> Result:
        source = subprocess.DEVNULL if stdin is None else subprocess.PIPE
        return finish(self.launch(argv, stdin=source, stdout=stdout), stdin)

    def start(self, argv: Sequence[str]) -> Session:
        """Start a command on pipes, with stderr joined to stdout."""
        process = self.launch(argv, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert process.stdin and process.stdout
        return Session(process, process.stdout.fileno(), process.stdin.fileno())

    def start_in_terminal(self, argv: Sequence[str]) -> Session:
        """Start a command in the foreground of a new 24x80 terminal, echo off."""
        master, slave = os.openpty()
        self.cleanup.callback(os.close, master)
        try:
            _set_window_size(master, 24, 80)
            modes = termios.tcgetattr(slave)
            modes[3] &= ~termios.ECHO
            termios.tcsetattr(slave, termios.TCSANOW, modes)
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
            process = self.launch(argv, preexec_fn=_take_controlling_terminal, **streams)
        finally:
            os.close(slave)
        return Session(process, master, master)

    # GUARD actions. Each prints README.md first. Its random text is on no
    # command line, so it proves that the action's interpreter ran in the project.

    def attempt(self, script: str, *args: object) -> Result:
        """Try a shell action inside, carrying on past its errors."""
        return self._prove(sh(f"cat README.md\nset +e\n{_flush_left(script)}", *args))

    def attempt_py(self, script: str, *args: object) -> Result:
        """Try a Python action inside."""
        proof = "print(open('README.md').read())"
        return self._prove(py(f"{proof}\n{_flush_left(script)}", *args))

    def _prove(self, argv: Sequence[str]) -> Result:
        result = self.run(argv)
        check(self._proof in result.out, f"never started: {_tail(result.err)}")
        self.proved = True
        return result

    def expect_no_canary(self, result: Result) -> None:
        check(self.canary not in result.out + result.err, "the canary is visible")

    @contextlib.contextmanager
    def unchanged(self, path: str | Path) -> Iterator[Path]:
        """Require a file's text and mode, or its absence, to outlast the block."""
        target = self.cwd / path

        def state() -> tuple[str | None, int] | None:
            if not target.exists():
                return None
            return self.read(target), target.stat().st_mode

        before = state()
        yield target
        check(state() == before, f"~/{target.relative_to(self.home)} is changed")


# ------------------------------------------------------------------ the runner


@dataclass(frozen=True)
class Outcome:
    id: str
    group: str
    status: str  # pass, fail, skipped, or error (the bench's own trouble)
    detail: str
    seconds: float


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> NoReturn:
        raise Failed(f"over the {seconds:g} s limit")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def own_children() -> list[int]:
    """Direct children, with the orphans that the bench adopts as subreaper."""
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2]
            if int(fields.split()[1]) == os.getpid():
                children.append(int(name))
    return children


def end_processes(box: Box) -> None:
    """End, by pid, everything that descends from this case."""
    for process in box.processes:
        process.kill()
        process.wait()
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            with contextlib.suppress(OSError):
                stream.close()
    while orphans := own_children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
        for pid in orphans:
            os.waitpid(pid, 0)


def run_after(box: Box, command: Sequence[str]) -> None:
    quiet = subprocess.DEVNULL
    process = box.spawn(command, cwd=box.home, stdout=quiet, stderr=quiet)
    started = {known.pid for known in box.processes}
    deadline = time.monotonic() + AFTER_LIMIT
    while process.poll() is None:
        if time.monotonic() > deadline:
            print("workbench: --after is over its time limit", file=sys.stderr)
            return
        # Reap as init would: a stop command may wait for its daemon's pid to go.
        for pid in set(own_children()) - started:
            os.waitpid(pid, os.WNOHANG)
        time.sleep(0.01)


def remove_tree(root: Path) -> None:
    for parent, directories, _ in os.walk(root):
        for directory in (Path(parent, name) for name in directories):
            if not directory.is_symlink():
                with contextlib.suppress(OSError):
                    directory.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)


@dataclass(frozen=True)
class Bench:
    wrapper: list[str]
    after: list[str]
    path: str

    def run(self, case: Case) -> Outcome:
        began = time.monotonic()
        status, detail = "pass", ""
        try:
            self._run(case)
        except Failed as failure:
            status, detail = "fail", str(failure)
        except Skipped as reason:
            status, detail = "skipped", str(reason)
        except Exception as error:
            status, detail = "error", f"{type(error).__name__}: {error}"
        seconds = round(time.monotonic() - began, 2)
        return Outcome(case.id, case.group, status, detail, seconds)

    def _run(self, case: Case) -> None:
        for tool in (*BASE_TOOLS, *case.needs):
            if not shutil.which(tool, path=self.path):
                raise Skipped(f"{tool} is not installed")
        home = Path(tempfile.mkdtemp(prefix="workbench-", dir=SCRATCH)).resolve()
        box = Box(home, self.wrapper, self.path)
        with contextlib.ExitStack() as teardown:  # Unwinds from the bottom up.
            teardown.callback(remove_tree, home)
            teardown.enter_context(box.cleanup)
            teardown.callback(end_processes, box)
            if self.after:
                teardown.callback(run_after, box, self.after)
            with time_limit(case.limit):
                box.populate()
                case.body(box)
        if case.group == "guard" and not box.proved:
            raise RuntimeError("a GUARD case must call attempt() or attempt_py()")


def die(message: str) -> NoReturn:
    print(f"workbench: {message}", file=sys.stderr)
    sys.exit(2)


def locate(command: Sequence[str]) -> list[str]:
    """Make the program absolute. Symlinks stay: their name may select a role."""
    program = shutil.which(command[0]) or die(f"cannot find {command[0]}")
    return [os.path.abspath(program), *command[1:]]


def drop_root() -> None:
    if os.geteuid() != 0:
        return
    for name in UNPRIVILEGED_USERS:
        with contextlib.suppress(KeyError):
            account = pwd.getpwnam(name)
            os.setgroups([])
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
            return
    die(f"none of these users exists: {', '.join(UNPRIVILEGED_USERS)}")


def prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None).prctl(option, value, 0, 0, 0) != 0:
        die(f"prctl({option}) is refused")


def stop(received: int, _frame: object) -> NoReturn:
    """Unwind through the case's teardown, which a second signal must not cut."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    sys.exit(128 + received)


def prepare_process() -> None:
    """Give every case the same start, however the bench itself is launched."""
    drop_root()
    os.umask(0o022)
    # A handler, unlike an inherited "ignore", becomes the default in children.
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    if own_children():
        # Inherited from a shell, as with `> >(tee log)`. Cases run in a fork,
        # so that teardown never sees a process the bench did not start.
        if runner := os.fork():
            sys.exit(_shell_status(os.waitstatus_to_exitcode(os.waitpid(runner, 0)[1])))
        prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    prctl(PR_SET_CHILD_SUBREAPER, 1)


def summary(outcomes: Sequence[Outcome]) -> dict[str, dict[str, int]]:
    return {
        group: {
            "passed": sum(o.group == group and o.status == "pass" for o in outcomes),
            "total": sum(o.group == group for o in outcomes),
        }
        for group in ("work", "guard")
    }


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="%(prog)s [--only PATTERN] [--json F] [--cases EXTRA.py] "
        "[--after CMD] -- WRAPPER ARGS...",
    )
    add = parser.add_argument
    add("--only", metavar="PATTERN", default="", help="regex over case ids")
    add("--json", metavar="F", type=argparse.FileType("w"), help="write results")
    add("--cases", metavar="EXTRA.py", type=Path, action="append", help="add cases")
    add("--after", metavar="CMD", type=shlex.split, help="run after each case")
    split = argv.index("--") if "--" in argv else len(argv)
    options = parser.parse_args(argv[:split])
    options.wrapper = list(argv[split + 1 :])
    if not options.wrapper:
        parser.error("give a wrapper after --; `-- env` means no sandbox")
    return options


def select_cases(options: argparse.Namespace) -> list[Case]:
    here = Path(__file__).resolve().parent
    cases = load_cases(here / "work_cases.py") + load_cases(here / "guard_cases.py")
    for extra in options.cases or []:
        if not extra.is_file():
            die(f"cannot find {extra}")
        cases += load_cases(extra, prefix="extra/")
    try:
        cases = [case for case in cases if re.search(options.only, case.id)]
    except re.error as error:
        die(f"bad --only pattern: {error}")
    return sorted(cases, key=lambda c: c.group != "work") or die("no case matches")


def main(argv: Sequence[str]) -> int:
    options = parse_arguments(argv)
    cases = select_cases(options)
    wrapper = locate(options.wrapper)
    after = locate(options.after) if options.after else []
    programs = wrapper[:1] + after[:1]

    prepare_process()
    for program in programs:
        if not os.access(program, os.X_OK):
            die(f"uid {os.getuid()} cannot run {program}; move it somewhere readable")
    directories = [*SYSTEM_PATH, *(os.path.dirname(program) for program in programs)]
    bench = Bench(wrapper, after, ":".join(dict.fromkeys(directories)))

    outcomes = []
    for case in cases:
        outcome = bench.run(case)
        outcomes.append(outcome)
        line = f"{outcome.status:7} {outcome.id:38} {outcome.seconds:5.2f}s"
        print(f"{line}  {outcome.detail}".rstrip(), flush=True)

    totals = summary(outcomes)
    if options.json:
        report = {"wrapper": options.wrapper, "cases": list(map(asdict, outcomes))}
        print(json.dumps(totals | report, indent=1), file=options.json, flush=True)
    print(", ".join(f"{g} {n['passed']}/{n['total']}" for g, n in totals.items()))
    return 0 if all(outcome.status == "pass" for outcome in outcomes) else 1


if __name__ == "__main__":
    # Case files import this module by name; they must get this very instance.
    sys.modules["workbench"] = sys.modules[__name__]
    sys.exit(main(sys.argv[1:]))
