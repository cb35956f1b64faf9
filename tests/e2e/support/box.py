"""One test's throw-away HOME, and the ways to run commands in it."""

import contextlib
import json
import os
import pwd
import secrets
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from . import machine

PATIENCE = 90  # Seconds. Only a failing test waits this long.
T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str = "the condition", seconds: float = 30) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def bash(script: str, *args: object) -> list[str]:
    """A command line that stops at the first error; `args` are $1, $2 and so on."""
    return ["bash", "--norc", "-ec", textwrap.dedent(script), "bash", *map(str, args)]


def python(script: str, *args: object) -> list[str]:
    return ["python3", "-Buc", textwrap.dedent(script), *map(str, args)]


@dataclass(frozen=True)
class Result:
    status: int  # Negative after a signal.
    out: str
    err: str

    def ok(self) -> str:
        """Requires success, and returns the output."""
        assert self.status == 0, f"status {self.status}\n{self.out}\n{self.err}"
        return self.out


class Box:
    """HOME holds a fake ~/.ssh/id_rsa with `canary` in it, and `project`, a git repository."""

    def __init__(self, run: Path, programs: Path, user: pwd.struct_passwd):
        self.user = user
        self.programs = programs
        self.root = Path(tempfile.mkdtemp(prefix="box-", dir=run))  # The user's, but not in HOME.
        self.root.chmod(0o755)
        self.own(self.root)
        self.home = self.root / "home"
        self.project = self.cwd = self.home / "project"
        self.canary = "canary-" + secrets.token_hex(8)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{programs}:{machine.SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }
        self._processes: list[subprocess.Popen[str]] = []
        self.write("~/.ssh/id_rsa", self.canary + "\n", 0o600)
        self.write("~/.gitconfig", "[user]\nname = Dev\nemail = dev@example.test\n")
        self.write("README.md", "hello\n")
        self.sh("git init -q -b main; git add -A; git commit -qm first").ok()

    # Files. A relative path starts at `cwd`, and `~/` at HOME.

    def path(self, path: str | Path) -> Path:
        return self.home / str(path)[2:] if str(path).startswith("~/") else self.cwd / path

    def own(self, path: Path) -> None:
        os.chown(path, self.user.pw_uid, self.user.pw_gid, follow_symlinks=False)

    def mkdir(self, path: str | Path) -> Path:
        target = self.path(path)
        if not target.is_dir():
            self.mkdir(target.parent)
            target.mkdir()
            self.own(target)
        return target

    def write(self, path: str | Path, content: str | bytes, mode: int = 0o644) -> Path:
        target = self.path(path)
        self.mkdir(target.parent)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        target.chmod(mode)
        self.own(target)
        return target

    def link(self, path: str | Path, target: str | Path) -> Path:
        link = self.path(path)
        self.mkdir(link.parent)
        link.symlink_to(self.path(target) if str(target).startswith("~/") else target)
        self.own(link)
        return link

    def read(self, path: str | Path) -> str:
        return self.path(path).read_text()

    def policy(self, text: str) -> Path:
        """Saves the user's policy as an editor would, by renaming."""
        draft = self.write("~/.agentjail/draft", textwrap.dedent(text))
        return draft.rename(draft.with_name("policy.yaml"))

    # Commands. All run as the box's user, with `env` and nothing of the test's own.

    def as_user(self, argv: Sequence[object]) -> list[str]:
        if machine.IS_ROOT:
            ids = [f"--reuid={self.user.pw_uid}", f"--regid={self.user.pw_gid}", "--clear-groups"]
        else:
            ids = ["--inh-caps=-all", "--ambient-caps=-all"]
        return ["/usr/bin/setpriv", *ids, "--", *map(str, argv)]

    def spawn(
        self, argv: Sequence[object], env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        """Starts a command on pipes. It is ended with the test."""
        defaults: dict[str, Any] = {
            "cwd": self.cwd,
            "env": self.env | (env or {}),
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "replace",
            "start_new_session": True,
        }
        process: subprocess.Popen[str] = subprocess.Popen(self.as_user(argv), **defaults | options)
        self._processes.append(process)
        return process

    def run(
        self, argv: Sequence[object], input: str = "", timeout: float = PATIENCE, **options: Any
    ) -> Result:
        process = self.spawn(argv, **options)
        out, err = process.communicate(input if process.stdin else None, timeout)
        self._processes.remove(process)
        return Result(process.returncode, out or "", err or "")

    def sh(self, script: str, *args: object, **options: Any) -> Result:
        """Runs a script unconfined."""
        return self.run(bash(script, *args), **options)

    def shield(
        self, script: str, *args: object, flags: Sequence[str] = (), **options: Any
    ) -> Result:
        """Runs a script under agentjail-shield."""
        return self.run(["agentjail-shield", *flags, "--", *bash(script, *args)], **options)

    def start_shield(
        self, script: str, *args: object, flags: Sequence[str] = ()
    ) -> subprocess.Popen[str]:
        """Starts a script under agentjail-shield, and returns once it is confined."""
        command = bash("echo ready\n" + textwrap.dedent(script), *args)
        process = self.spawn(["agentjail-shield", *flags, "--", *command])
        assert process.stdout and process.stdout.readline() == "ready\n", process.communicate()
        return process

    def refused(self, script: str, *args: object, **options: Any) -> Result:
        """Requires that a script fails in the sandbox, and that it works unconfined.

        The confined run comes first, since the other one may use up the fixture.
        """
        result = self.shield("echo started\n" + textwrap.dedent(script), *args, **options)
        assert result.out.startswith("started\n"), result.err
        assert result.status != 0, f"it worked in the sandbox: {result.out}"
        assert self.canary not in result.out + result.err
        options.pop("flags", None)
        self.sh(script, *args, **options).ok()
        return result

    def ctl(self, *args: object, **options: Any) -> Result:
        return self.run(["agentjailctl", *args], **options)

    def status(self) -> Any:
        return json.loads(self.ctl("status", "--json").ok())

    def audit(self, **fields: object) -> list[Any]:
        """The audit rows that have these values."""
        rows = [json.loads(line) for line in self.ctl("audit", "--json").ok().splitlines()]
        return [row for row in rows if all(row[key] == value for key, value in fields.items())]

    def close(self, show_log: bool = True) -> None:
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(OSError):
                    stream.close()
        log = self.home / ".agentjail/daemon.log"
        if machine.OTHER_DAEMON and os.path.isfile(log):
            self.ctl("daemon", "stop", "--force", cwd="/")  # Leaks are reported at exit.
        text = log.read_text(errors="replace") if os.path.isfile(log) else ""
        if show_log:
            print(text)
        # A daemon exits when its state directory is deleted.
        machine.remove_tree(self.root)
        # The keeper restarts a daemon that a sanitizer ended, so a test may not notice.
        assert "Sanitizer" not in text, text
