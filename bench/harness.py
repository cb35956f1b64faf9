"""What the benches share. Each is a module with `measure(bench)`, which yields rows."""

import contextlib
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import machine
from support.box import Box
from support.hosts import Hosts, Link


@dataclass(frozen=True)
class Row:
    """One line of the table. `ours` and `peer` are figures with their units."""

    measure: str
    ours: str
    peer: str
    ratio: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.ratio <= self.at_most) and (
            self.at_least is None or self.ratio >= self.at_least
        )

    def markdown(self) -> str:
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = " ".join(f"{word} {bound:g}×" for word, bound in bounds if bound is not None)
        cells = [self.measure, self.ours, self.peer, f"{self.ratio:.2f}×", target or "none"]
        return "| " + " | ".join(cells) + (" |" if self.met else " (**missed**) |")


@dataclass(frozen=True)
class Timing:
    milliseconds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)

    @property
    def p99(self) -> float:
        return sorted(self.milliseconds)[int(len(self.milliseconds) * 0.99)]

    def __str__(self) -> str:
        return f"{self.median:.2f} ms" if self.median < 100 else f"{self.median:.0f} ms"


def compare(measure: str, ours: Timing, peer: Timing, at_most: float | None = None) -> Row:
    return Row(measure, str(ours), str(peer), ours.median / peer.median, at_most)


class Bench:
    """The installed programs, in the same isolation as the end-to-end tests."""

    def __init__(self, run: Path):
        self.run = run
        self.programs = machine.install(run / "prefix")
        self.cleanup = contextlib.ExitStack()  # Unwound after each module.
        self._link = Link()
        self.timer = self._compile("timer", Path(__file__).with_name("timer.cc").read_text())
        self.empty_program = self._compile("empty", "int main() {}")

    def _compile(self, name: str, source: str) -> Path:
        program = self.programs / name
        command = ["c++", "-std=c++20", "-O2", "-static", "-x", "c++", "-", "-o", str(program)]
        subprocess.run(command, input=source, text=True, check=True)
        return program

    def box(self) -> Box:
        box = Box(self.run, self.programs, machine.USER)
        self.cleanup.callback(box.close, show_log=False)
        return box

    def hosts(self) -> Hosts:
        hosts = Hosts(self._link)
        self.cleanup.callback(hosts.close)
        return hosts

    def side_by_side(
        self,
        box: Box,
        commands: Sequence[Sequence[object]],
        rounds: int,
        *,
        stdin: object = "/dev/null",
        under: Sequence[object] = (),
        pause_ms: float = 0,
        warm_up: int = 5,
    ) -> list[Timing]:
        """Times commands in turn; each must exit with 0. `under` wraps the timer itself.

        A pause before each keeps one's clean-up in the kernel out of the next one's time.
        """
        words = [word for command in commands for word in (":::", *command)][1:]
        argv = [*under, self.timer, rounds + warm_up, stdin, *words]
        env = {"TIMER_PAUSE_US": str(int(pause_ms * 1000))} if pause_ms else {}
        lines = box.run(argv, timeout=1800, env=env).ok().splitlines()[warm_up:]
        columns = zip(*([float(cell) / 1000 for cell in line.split()] for line in lines))
        return [Timing(column) for column in columns]


def daemon_megabytes(box: Box) -> float:
    """The resident size of the serving process."""
    status = Path(f"/proc/{box.status()['daemon']['pid']}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024
