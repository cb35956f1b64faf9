"""Starting a local session against copying its project, and resuming one against a plain launch."""

import os
import random
import time
from collections.abc import Iterator

from harness import Bench, Row, Timing, compare
from support.box import Box

ROUNDS = 7


def fill(box: Box, folder: str, files: int) -> None:
    """Most files are small and a few are large, as in a source tree."""
    chance = random.Random(files)
    for number in range(files):
        size = min(int(chance.lognormvariate(7.5, 1.3)), 1 << 20)
        path = f"{folder}/part{number // 400}/module{number // 20}/file{number}.txt"
        box.write(path, chance.randbytes(size // 2).hex())


def settle(box: Box) -> None:
    """Keeps one command's writing out of the next one's time."""
    os.sync()
    time.sleep(0.2)


def starts(bench: Bench, box: Box, measure: str) -> Row:
    start = ["agentjail", "run", "--session", "bench", "--", bench.empty_program]
    copy = ["cp", "-a", "--reflink=auto", box.project, box.home / "copy"]
    ours: list[float] = []
    theirs: list[float] = []
    box.shield("true").ok()
    for _ in range(ROUNDS):
        settle(box)
        ours += bench.side_by_side(box, [start], 1, warm_up=0)[0].milliseconds
        box.ctl("session", "diff", "bench").ok()  # Waits for the base to be recorded.
        box.ctl("session", "delete", "--yes", "bench").ok()
        settle(box)
        theirs += bench.side_by_side(box, [copy], 1, warm_up=0)[0].milliseconds
        box.sh("rm -rf ~/copy").ok()
    return compare(measure, Timing(ours), Timing(theirs), at_most=1.2)


def measure(bench: Bench) -> Iterator[Row]:
    box = bench.box()
    fill(box, "src", 1000)
    box.sh("git add -A; git commit -qm source; git gc -q").ok()
    yield starts(bench, box, "Start a session of 1,000 files, against `cp -a`")

    box.write(".gitignore", "node_modules/\n")
    fill(box, "lib", 4000)
    fill(box, "node_modules", 15000)
    box.sh("git add -A; git commit -qm more; git gc -q").ok()
    yield starts(bench, box, "Start a session of 20,000 files, against `cp -a`")

    plain = ["agentjail", "run", "--", bench.empty_program]
    resume = ["agentjail", "run", "--session", "bench", "--", bench.empty_program]
    box.run(resume).ok()
    box.ctl("session", "diff", "bench").ok()
    settle(box)
    ours, peer = bench.side_by_side(box, [resume, plain], 200, pause_ms=30)
    yield compare("Resume that session, against a plain launch", ours, peer, at_most=2)
