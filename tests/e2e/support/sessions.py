"""Local sessions, driven as a user drives them."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from .box import Box, Result


def work(box: Box, script: str, *args: object, name: str = "try", **options: Any) -> str:
    """Runs a script in a session, and requires success."""
    return box.shield(script, *args, flags=["--session", name], **options).ok()


def session(box: Box, *args: object, **options: Any) -> Result:
    return box.ctl("session", *args, **options)


def listed(box: Box) -> dict[str, Any]:
    rows = map(json.loads, session(box, "list", "--json").ok().splitlines())
    return {row["name"]: row for row in rows}


def diff(box: Box, *flags: str, name: str = "try") -> Any:
    return json.loads(session(box, "diff", "--json", *flags, name).ok())


def statuses(changes: Any) -> dict[str, str]:
    files = changes["files"]
    return {file["path"]: "withheld" if file["withheld"] else file["status"] for file in files}


def copy_of(box: Box, name: str = "try") -> Path:
    return box.path(f"~/.agentjail/sessions/{name}/project")


def snapshot(root: Path, with_git: bool = False) -> dict[str, tuple[int, bytes | None]]:
    """Each path's type, permissions and content."""
    found = {}
    for directory, folders, files in os.walk(root):
        for name in [*folders, *files]:
            path = Path(directory, name)
            if name == ".git" and not with_git:
                if name in folders:
                    folders.remove(name)
                continue
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            if stat.S_ISLNK(mode):
                content = os.fsencode(os.readlink(path))
            found[str(path.relative_to(root))] = (mode, content)
    return found


def whole_state(box: Box) -> tuple[object, str]:
    """All of the project that an apply may change: files, index, refs and stashes."""
    script = "git ls-files --stage; git for-each-ref; git rev-parse HEAD; find .git -name '*.lock'"
    script += "; git stash list --format='%H %gs'"
    return snapshot(box.project), box.sh(script).ok()


def numbered(count: int = 30, word: str = "line") -> str:
    return "".join(f"{word} {number}\n" for number in range(1, count + 1))
