"""What a launch costs, against bare bubblewrap. BENCH_PARTS=launches,leaks runs only those."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Row, Timing, compare, daemon_megabytes
from support import machine
from support.box import Box, wait_until

BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true".split()
SHIELD = ["agentjail-shield", "--", "true"]
PERMISH = ["permish", "--quiet", "--write", "--", "true"]
PEERS = machine.TOOLS / "peers/node_modules"
PAUSE_MS = 20

SOURCE = """
#include <map>
#include <string>
int main() { std::map<std::string, int> counts{{"a", 1}}; return counts["b"]; }
"""


def fill(box: Box, directory: str, files: int) -> None:
    for number in range(files):
        box.write(f"{directory}/part{number // 2000}/unit{number // 50}/file{number}.c", "")
    box.sh(
        'cd "$1"; git init -q; git add -A; git -c gc.auto=0 commit -qm all', box.path(directory)
    ).ok()


def launches(bench: Bench, box: Box) -> Iterator[Row]:
    bwrap, permish, shield = bench.side_by_side(
        box, [BWRAP, PERMISH, SHIELD], 300, pause_ms=PAUSE_MS
    )
    yield compare("`permish --quiet --write -- true`, against bubblewrap", permish, bwrap, 1.0)
    yield compare("`agentjail-shield -- true`, against bubblewrap", shield, bwrap, 2.0)
    for name, command, limit in (("permish", PERMISH, 1.0), ("shield", SHIELD, 2.0)):
        ours: list[float] = []
        theirs: list[float] = []
        for _ in range(10):
            ours += bench.side_by_side(box, [command], 30)[0].milliseconds
            theirs += bench.side_by_side(box, [BWRAP], 30)[0].milliseconds
        measure = f"The same {name} launch, in bursts with no pause"
        yield compare(measure, Timing(ours), Timing(theirs), limit)


def rivals(bench: Bench, box: Box) -> Iterator[Row]:
    rules = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings = {"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": rules}
    codex = next(PEERS.glob("@openai/codex-linux-*/vendor/*/*/codex"))
    commands: dict[str, list[object]] = {
        "Codex's sandbox": [codex, "sandbox", "-c", 'sandbox_mode="workspace-write"', "--", "true"],
        "sandbox-runtime": [
            PEERS / ".bin/srt",
            "--settings",
            box.write("~/srt.json", json.dumps(settings)),
            "--",
            "true",
        ],
    }
    for name, command in commands.items():
        rival, shield = bench.side_by_side(box, [command, SHIELD], 20, pause_ms=PAUSE_MS)
        yield compare(f"`agentjail-shield -- true`, against {name}", shield, rival)


def large_project(bench: Bench, box: Box) -> Iterator[Row]:
    fill(box, "~/large", 100_000)
    places = [["env", "-C", box.path(place), *SHIELD] for place in ("~/large", "~/project")]
    large, small = bench.side_by_side(box, places, 200, pause_ms=PAUSE_MS)
    yield compare("The same in a project of 100,000 files, against a small one", large, small, 1.5)


def work_inside(bench: Bench, box: Box) -> Iterator[Row]:
    fill(box, "~/medium", 10_000)
    box.cwd = box.path("~/medium")
    box.write("main.cc", SOURCE)
    time.sleep(1.1)  # Git reads again any file that is as new as its index.
    jobs = {
        "`git status` over 10,000 files": ("git status --short", 10),
        "A C++ compile": ("c++ -O1 -o main main.cc", 1),
    }
    for name, (command, rounds) in jobs.items():
        inside: list[float] = []
        outside: list[float] = []
        sides: list[tuple[list[float], list[str]]] = [(inside, SHIELD[:2]), (outside, [])]
        for _ in range(20):
            for times, under in sides:
                (timing,) = bench.side_by_side(
                    box, [command.split()], rounds, under=under, warm_up=1
                )
                times += timing.milliseconds
        yield compare(f"{name}, inside against outside", Timing(inside), Timing(outside), 1.05)


def leaks(bench: Bench, box: Box) -> Iterator[Row]:
    def after(launches: int) -> tuple[float, int, int]:
        bench.side_by_side(box, [SHIELD], launches, warm_up=0)
        wait_until(lambda: not box.status()["sandboxes"])
        time.sleep(1)
        server = Path(f"/proc/{box.status()['daemon']['pid']}")
        keeper = Path("/proc", (server / "stat").read_text().rpartition(") ")[2].split()[1])
        time.sleep(1)
        descriptors = sum(len(os.listdir(process / "fd")) for process in (server, keeper))
        return daemon_megabytes(box), descriptors, (server / "mountinfo").read_text().count("\n")

    early, late = after(1_000), after(9_000)
    for name, unit, limit, before, now in zip(
        ("memory", "descriptors", "mounts"), (" MB", "", ""), (1.1, 1.0, 1.0), early, late
    ):
        measure = f"Daemon {name} after 10,000 launches, against 1,000"
        yield Row(measure, f"{now:.3g}{unit}", f"{before:.3g}{unit}", now / before, limit)


def measure(bench: Bench) -> Iterator[Row]:
    for part in (launches, rivals, large_project, work_inside, leaks):
        if part.__name__ in os.environ.get("BENCH_PARTS", part.__name__).split(","):
            yield from part(bench, bench.box())
