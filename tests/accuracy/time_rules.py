#!/usr/bin/env python3
"""Time the rules alone: on the commands of a data file, and on commands of growing size."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

SIZES = (1_000, 10_000, 100_000, 1_000_000)

# Each is a start, a piece that repeats, and an end.
SHAPES = {
    "here-document": ("cat > a <<E\n", "some text with $x in it\n", "E"),
    "list": ("", "grep -n pattern src/module/file.c; ", ""),
    "pipeline": ("cat a", " | sed s/before/after/g", ""),
    "operands": ("rm -rf", " build/some/directory", ""),
    "one word": ("touch ", "a'b'\"c\"$d", ""),
    "assignments": ("", "x=$(pwd); (cd $x); ", ""),
    "python": ("python3 - <<'E'\n", "text = open('file').read()\n", "E"),
    "sql": ("psql <<'E'\n", "select 'a' from t;\n", "E"),
}


def judge(probe, commands):
    """The microseconds and the deciding rule for each command."""
    lines = "".join(json.dumps({"command": command}) + "\n" for command in commands)
    done = subprocess.run([probe, "judge"], input=lines.encode(), capture_output=True, check=True)
    rows = (line.split("\t") for line in done.stdout.decode().split("\n")[:-1])
    return [(float(row[2]), row[3]) for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", help="tests/unit/rules/rules_probe of a release build")
    parser.add_argument("data", type=Path, metavar="FILE.jsonl")
    options = parser.parse_args()
    commands = [json.loads(line)["command"] for line in options.data.open(encoding="utf-8")]
    cuts = statistics.quantiles([time for time, _ in judge(options.probe, commands)], n=100)
    print(f"{len(commands)} commands: median {cuts[49]:.0f} us, p99 {cuts[98]:.0f} us")

    print(f"ns a byte, best of 5, at {SIZES} bytes:")
    for name, (start, piece, end) in SHAPES.items():
        print(f"{name:>14}", end="")
        for size in SIZES:
            time, rule = min(judge(options.probe, [start + piece * (size // len(piece)) + end] * 5))
            print(
                f"{'limit' if rule == 'resolver/limit' else round(time * 1000 / size):>8}", end=""
            )
        print()


if __name__ == "__main__":
    main()
