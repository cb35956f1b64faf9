"""The room that an agent's work takes in the audit log, against each body compressed by itself."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing

from harness import Bench, Row
from support import machine
from support.agents import Model, set_up, wait_for_exit

CALLS = 100  # Each reads one of this project's sources, which stays in the conversation.
CALLS_IN_AN_HOUR = 360
LIMIT = 1024 << 20


def hours(size: float) -> str:
    return f"{LIMIT / (size / CALLS * CALLS_IN_AN_HOUR):,.0f} hours"


def measure(bench: Bench) -> Iterator[Row]:
    box = bench.box()
    sources = sorted((machine.REPOSITORY / "policy").rglob("*.cc"))
    for number in range(CALLS):
        box.write(f"{number}.cc", sources[number].read_bytes())
    with Model(box, [f"cat {number}.cc" for number in range(CALLS)]) as model:
        setup = set_up(box, "claude", model.url)
        argv = ["agentjail", "claude", *setup.options, *setup.headless]
        box.run(argv, env=setup.env, timeout=1800).ok()
    wait_for_exit(box)
    rows = map(json.loads, box.ctl("audit", "--json", "--bodies", timeout=1800).ok().splitlines())
    bodies = (row.get(side, "") for row in rows for side in ("request_body", "response_body"))
    apart = sum(len(zlib.compress(body.encode(), 1)) for body in bodies if body)
    box.ctl("daemon", "stop").ok()

    file = box.path("~/.agentjail/audit.db")
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT sum(pgsize) FROM dbstat WHERE name = 'bodies' OR name LIKE '%piece%'"
        pieces = database.execute(query).fetchone()[0]
    whole = file.stat().st_size
    bare = whole - pieces
    for what, size in (("bodies", whole), ("rows", bare)):
        name = f"Claude Code's work until {what} are pruned, against bodies stored apart"
        yield Row(name, hours(size), hours(bare + apart), (bare + apart) / size)
