"""What a whole hook call costs, audit row included, against an empty static program."""

import json
from collections.abc import Iterator

from harness import Bench, Row, compare
from support.box import Box

COMMAND = "cd src && grep -rn 'rm -rf' . | head -20 && git status --short && npm test -- --silent"
HOOK = ["agentjail-hook"]
INSIDE = ["agentjail-shield", "--"]
PAUSE_MS = 2


def save_call(box: Box, tool: str, **arguments: str) -> str:
    event = {"hook_event_name": "PreToolUse", "cwd": str(box.project), "tool_name": tool}
    return str(box.write("call.json", json.dumps({**event, "tool_input": arguments})))


def usual_call(bench: Bench, place: str, under: list[str]) -> Iterator[Row]:
    box = bench.box()
    call = save_call(box, "Bash", command=COMMAND)
    empty, hook = bench.side_by_side(
        box, [[bench.empty_program], HOOK], 2000, stdin=call, under=under, pause_ms=PAUSE_MS
    )
    assert len(box.audit(kind="hook")) >= 2000
    yield compare(f"A hook call {place}, against an empty static program", hook, empty, 3.0)
    figures = f"{hook.p99:.2f} ms", f"{empty.p99:.2f} ms"
    yield Row(f"A hook call {place}, at p99", *figures, hook.p99 / empty.p99, 6.0)


def growth(bench: Bench, measure: str, tool: str, key: str, text: str) -> Row:
    box = bench.box()
    timings = []
    for times in (10, 1):
        call = save_call(box, tool, file_path="large.txt", **{key: text * times})
        # Few enough to stay within the sandbox's share of the daemon, which is not measured here.
        timings += bench.side_by_side(box, [HOOK], 5, stdin=call, under=INSIDE)
    return compare(measure, timings[0], timings[1], 12.0)


def measure(bench: Bench) -> Iterator[Row]:
    yield from usual_call(bench, "in a sandbox", INSIDE)
    yield from usual_call(bench, "outside any sandbox", [])
    lines, megabyte = f"({COMMAND})\n" * 100, "nine byte\n" * 100_000
    yield growth(bench, "A hook call for 1,000 lines, against 100", "Bash", "command", lines)
    yield growth(bench, "A hook call for a 10 MB write, against 1 MB", "Write", "content", megabyte)
