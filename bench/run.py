"""Runs the named benches, or all, and rewrites their rows in docs/performance.md."""

import argparse
import importlib
import re
import sys

from harness import Bench, Row
from support import machine

BENCHES = ("launch", "hook", "network", "tunnel", "sessions", "cloud", "page", "audit", "load")
PAGE = machine.REPOSITORY / "docs/performance.md"
HEADER = "| Measure | agentjail | Peer | Ratio | Target |\n|---|---|---|---|---|\n"


def write_rows(rows: list[Row], replace_all: bool) -> None:
    before, _, rest = PAGE.read_text().partition(HEADER)
    table = re.match(r"(\|.*\n)*", rest)
    assert table
    old = [] if replace_all else table[0].splitlines()
    lines = {line.split(" | ")[0]: line for line in [*old, *(row.markdown() for row in rows)]}
    PAGE.write_text(before + HEADER + "\n".join(lines.values()) + "\n" + rest[table.end() :])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHES))
    parser.add_argument("--dry-run", action="store_true", help="print the rows, and write nothing")
    options = parser.parse_args()
    for unknown in set(options.names) - set(BENCHES):
        parser.error(f"no bench is named {unknown}; choose from {', '.join(BENCHES)}")

    rows: list[Row] = []
    run = machine.isolate()
    try:
        bench = Bench(run)
        for name in options.names or BENCHES:
            with bench.cleanup:
                for row in importlib.import_module(name).measure(bench):
                    print(row.markdown(), flush=True)
                    rows.append(row)
    finally:
        machine.remove_tree(run)
    if not options.dry_run:
        write_rows(rows, replace_all=not options.names)
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
