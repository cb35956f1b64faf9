"""Runs clang-tidy on all our C++, and skips each unit that it has passed with the same content.

It reads each folder's unity file, as the compiler does; .clang-tidy makes it report on the sources
that those include. Generated code is left out.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-lint"
CONFIG = ROOT / ".clang-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentjail-tidy")


@dataclass(frozen=True)
class Unit:
    source: str  # Relative to the build directory, as the flags are.
    flags: list[str]


def units() -> Iterator[Unit]:
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if not entry["output"].startswith(("proto/", "daemon/libasio")):
            words = shlex.split(entry["command"])
            yield Unit(entry["file"], [w for w in words if w.startswith(("-I", "-D", "-std="))])
    for source in sorted([*ROOT.glob("tests/fuzz/*.cc"), *ROOT.glob("bench/*.cc")]):
        yield Unit(os.path.relpath(source, BUILD), ["-std=c++20", "-I..", "-I."])


def fingerprint(unit: Unit, version: bytes) -> str:
    """The same in every checkout of the same text."""
    rule = subprocess.check_output(["c++", "-MM", *unit.flags, unit.source], cwd=BUILD, text=True)
    texts = [version, CONFIG.read_bytes(), shlex.join(unit.flags).encode()]
    texts += [(BUILD / name).read_bytes() for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    return hashlib.sha256(b"\0".join(texts).replace(os.fsencode(ROOT), b"")).hexdigest()


def passes(unit: Unit, version: bytes) -> bool:
    stamp = PASSED / fingerprint(unit, version)
    if stamp.exists():
        return True
    tidy = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", unit.source, "--", "-w"]
    done = subprocess.run([*tidy, *unit.flags], cwd=BUILD, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"]).splitlines()[0]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda unit: passes(unit, version), units()))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
