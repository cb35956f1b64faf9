"""The daemon under many sandboxes, many calls, a large log, floods and kills.

BENCH_SCALE=0.1 makes the counts a tenth; BENCH_PARTS=floods,recovery runs only those functions.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Bench, Row, Timing, compare
from hook import COMMAND, HOOK, INSIDE, PAUSE_MS, save_call
from support import agent_socket, daemon
from support.box import Box, python, wait_until
from support.network_lab import Site, make_certificates

SCALE = float(os.environ.get("BENCH_SCALE", 1))
SANDBOXES = max(2, int(200 * SCALE))
CALLS = int(1_000_000 * SCALE)
FEW_CALLS = CALLS // 100
CALLERS = 10  # Sandboxes, so that none uses up its share.
HOST = "api.example.test"

# For each line of input: one hook call and one request, and then their outcome.
PROBE = """
    while read -r _; do
      agentjail-hook < call.json && exec 3<>/dev/tcp/$1/80 &&
        printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && read -r -u 3 line &&
        echo "${line:9:3}" || echo failed
    done
"""
TIME_HOOKS = """
    import subprocess, sys
    for _ in sys.stdin:
        print(subprocess.check_output(sys.argv[1:], text=True).replace("\\n", " "))
"""


class HookTimer:
    """A sandbox that stays up, and times a batch of hook calls when asked."""

    def __init__(self, bench: Bench, box: Box):
        call = save_call(box, "Bash", command=COMMAND)
        command = python(TIME_HOOKS, bench.timer, 105, call, *HOOK)
        self.process = box.spawn([*INSIDE, *command], {"TIMER_PAUSE_US": str(PAUSE_MS * 1000)})

    def batch(self) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        times = [float(word) / 1000 for word in self.process.stdout.readline().split()[5:]]
        assert times, self.process.communicate()
        return times

    def time(self, batches: int = 3) -> Timing:
        return Timing([each for _ in range(batches) for each in self.batch()])


def in_turn(one: HookTimer, other: HookTimer) -> tuple[Timing, Timing]:
    rounds = [(one.batch(), other.batch()) for _ in range(5)]
    first, second = (Timing(sum(side, [])) for side in zip(*rounds))
    return first, second


def idle_rows(box: Box, when: str) -> Iterator[Row]:
    wait_until(lambda: not box.status()["sandboxes"], "the sandboxes to end", 120)
    server = daemon.serving_pid(box)
    both = (server, daemon.parent_of(server))
    time.sleep(2)
    used = -sum(map(daemon.cpu_seconds, both))
    time.sleep(5)
    used += sum(map(daemon.cpu_seconds, both))
    size = sum(daemon.usage(pid)["megabytes"] for pid in both) * 1.048576
    yield Row(f"Idle daemon and keeper {when}: memory", f"{size:.1f} MB", "40 MB", size / 40, 1)
    # The kernel's own accounts count in ticks of 10 ms.
    figures = f"{used * 1000:.2f} ms", "one tick, 10 ms"
    yield Row(f"Idle daemon and keeper {when}: CPU in 5 s", *figures, used / 0.01, 1)


def make_calls(box: Box, caller: Path, count: int) -> None:
    message = agent_socket.framed(agent_socket.shell_call("git status", str(box.project)))
    request = box.write("request", agent_socket.PREFACE + agent_socket.request(message))
    argv = [*INSIDE, caller, agent_socket.SOCKET, request, count // CALLERS]
    for process in [box.spawn(argv) for _ in range(CALLERS)]:
        assert process.wait() == 0, process.communicate()


def many_calls(bench: Bench) -> Iterator[Row]:
    caller = bench._compile("caller", Path(__file__).with_name("caller.cc").read_text())
    small, large = bench.box(), bench.box()
    make_calls(small, caller, FEW_CALLS)
    large_timer = HookTimer(bench, large)  # While it lives, the daemon gives no memory back.
    server, sizes, began = daemon.serving_pid(large), [], time.monotonic()
    for _ in range(10):
        make_calls(large, caller, CALLS // 10)
        sizes.append(daemon.usage(server)["megabytes"])
    rate = CALLS / (time.monotonic() - began)
    newest = json.loads(large.ctl("audit", "-n", 1, "--json").ok())["id"]
    assert newest >= CALLS and daemon.serving_pid(large) == server
    measure = f"Daemon's peak size over {CALLS:,} hook calls, against the first tenth"
    figures = f"{max(sizes):.1f} MiB, at {rate:.0f} calls/s", f"{sizes[0]:.1f} MiB"
    yield Row(measure, *figures, max(sizes) / sizes[0], 1.1)

    rows = f"with {CALLS:,} audit rows, against {FEW_CALLS:,}"
    yield compare(f"A hook call {rows}", *in_turn(large_timer, HookTimer(bench, small)), 1.5)
    large_timer.process.communicate()
    for flags in ("-n 100", "-n 100 --verdict deny", "--since 0s"):
        commands = [
            ["env", f"HOME={box.home}", "agentjailctl", "audit", *flags.split()]
            for box in (large, small)
        ]
        with_many, with_few = bench.side_by_side(large, commands, 30)
        yield compare(f"`audit {flags}` {rows}", with_many, with_few, 1.5)
    yield from idle_rows(large, "after those calls")


def networked_box(bench: Bench) -> Box:
    hosts, box = bench.hosts(), bench.box()
    Site(hosts, box.root / "site", make_certificates(box.root / "certificates"))
    box.policy(f"network: {{extra_hosts: [{hosts.name(HOST)}]}}")
    save_call(box, "Bash", command=COMMAND)
    return box


def probe(sandboxes: list[subprocess.Popen[str]]) -> None:
    for sandbox in sandboxes:
        print(file=sandbox.stdin, flush=True)
    for sandbox in sandboxes:
        assert sandbox.stdout and sandbox.stdout.readline() == "200\n"


def time_recovery(
    box: Box, sandboxes: list[subprocess.Popen[str]], what: str, end: Callable[[int], float]
) -> Row:
    """`end` takes the serving process down, and returns when the outage began."""
    worst = 0.0
    for _ in range(5):
        began = end(daemon.serving_pid(box))
        probe(sandboxes)
        worst = max(worst, time.monotonic() - began)
    measure = f"Hook and network back after {what}, at worst"
    return Row(measure, f"{worst * 1000:.0f} ms", "1 s", worst, 1)


def kill_once(server: int) -> float:
    began = time.monotonic()
    daemon.kill(server)
    return began


def kill_many(server: int) -> float:
    keeper = daemon.parent_of(server)
    for _ in range(10):
        os.kill(server, signal.SIGKILL)
        while (children := daemon.children_of(keeper)) in ([], [server]):
            time.sleep(0.001)
        (server,) = children
    return kill_once(server)


def recovery(bench: Bench, box: Box) -> Iterator[Row]:
    programs = shutil.copytree(bench.programs, box.root / "prefix/bin", symlinks=True)
    box.env["PATH"] = f"{programs}:{box.env['PATH']}"
    sandboxes = [box.start_shield(PROBE, HOST) for _ in range(min(10, SANDBOXES))]
    probe(sandboxes)

    def restart(_: int) -> float:
        began = time.monotonic()
        box.ctl("daemon", "restart").ok()
        return began

    def upgrade(server: int) -> float:
        for name in ("agentjail", "agentjail-daemon"):
            os.rename(shutil.copy(programs / name, programs / "new"), programs / name)
        began = time.monotonic()
        assert daemon.serving_pid(box) != server
        return began

    ends = {"SIGKILL": kill_once, "11 kills in a row": kill_many}
    for what, end in (ends | {"`daemon restart`": restart, "an upgrade": upgrade}).items():
        yield time_recovery(box, sandboxes, f"{what}, in {len(sandboxes)} sandboxes", end)
    box.ctl("daemon", "stop", "--force").ok()
    box.env["PATH"] = box.env["PATH"].partition(":")[2]


def many_sandboxes(bench: Bench, box: Box) -> Iterator[Row]:
    alone = bench.box()
    sandboxes = [box.start_shield(PROBE, HOST) for _ in range(SANDBOXES)]
    probe(sandboxes)
    held = daemon.usage(daemon.serving_pid(box))
    live = len(box.status()["sandboxes"])
    ours = f"{live}, in {held['megabytes']:.0f} MiB and {held['descriptors']} descriptors"
    yield Row(
        "Live sandboxes with hook and network", ours, str(SANDBOXES), live / SANDBOXES, None, 1
    )
    timers = HookTimer(bench, box), HookTimer(bench, alone)
    yield compare(f"A hook call beside {SANDBOXES} sandboxes, against none", *in_turn(*timers), 1.5)
    timers[0].process.communicate()
    launches = [
        ["env", "-C", each.project, f"HOME={each.home}", *INSIDE, "true"] for each in (box, alone)
    ]
    beside, without = bench.side_by_side(box, launches, 50, pause_ms=20)
    yield compare(f"A launch beside {SANDBOXES} sandboxes, against none", beside, without, 1.5)
    # Probing them all at once would time the probes.
    ids = {each["pid"]: each["id"] for each in box.status()["sandboxes"]}
    by_id = sorted(sandboxes, key=lambda sandbox: str(ids[sandbox.pid]))
    sample = [*by_id[:: max(1, SANDBOXES // 5)], by_id[-1]][-5:]
    yield time_recovery(box, list(set(sample)), f"SIGKILL, beside {SANDBOXES} sandboxes", kill_once)
    probe(sandboxes)
    for sandbox in sandboxes:
        sandbox.communicate()
    yield from idle_rows(box, "after those sandboxes")


def floods(bench: Bench) -> Iterator[Row]:
    box = bench.box()
    timer = HookTimer(bench, box)
    server = daemon.serving_pid(box)
    for name in agent_socket.FLOODS:
        quiet = timer.time()
        flood = daemon.start_flood(box, name)
        flooded = timer.time(8)  # From its first moment, so the burst counts too.
        held = daemon.usage(server)
        assert int(flood.communicate()[0]) > 0
        ours = f"{flooded}; {held['megabytes']:.0f} MiB, {held['threads']} threads"
        measure = f"A hook call beside a flood of {name}, against none"
        yield Row(measure, ours, str(quiet), flooded.median / quiet.median, 2)
    timer.process.communicate()
    yield from idle_rows(box, "after those floods")


def measure(bench: Bench) -> Iterator[Row]:
    box = networked_box(bench)
    parts = {
        "recovery": recovery(bench, box),
        "many_sandboxes": many_sandboxes(bench, box),
        "floods": floods(bench),
        "many_calls": many_calls(bench),
    }
    for name in os.environ.get("BENCH_PARTS", ",".join(parts)).split(","):
        yield from parts.get(name, ())
