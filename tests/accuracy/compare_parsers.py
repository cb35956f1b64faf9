#!/usr/bin/env python3
"""Compare agentjail's shell parser with `bash -n` and with shfmt's syntax tree.

Each line of a data file is {"command": ...}. Commands are parsed and never run.
"""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

# shfmt gives these a node of their own; to bash they are simple commands.
CLAUSES = {"declare", "export", "local", "readonly", "typeset", "let", "nameref"}


def our_parses(probe, commands):
    """For each command, a count of its (name, number of words) pairs, or None for bad syntax."""
    lines = "".join(json.dumps({"command": command}) + "\n" for command in commands)
    done = subprocess.run([probe, "parse"], input=lines.encode(), capture_output=True, check=True)
    for line in done.stdout.decode().split("\n")[:-1]:
        status, *found = line.split("\t")
        calls = Counter(call for call in found if call.rpartition("/")[0] not in CLAUSES)
        yield calls if status == "ok" else None


def bash_accepts(command):
    done = subprocess.run(["bash", "-n"], input=command.encode(), capture_output=True, check=False)
    return done.returncode == 0


def shfmt_calls(node):
    if isinstance(node, dict):
        if node.get("Type") == "CallExpr" and node.get("Args"):
            first, *others = node["Args"][0]["Parts"]
            plain = first["Type"] == "Lit" and not others and "\\" not in first["Value"]
            name = first["Value"] if plain else ""
            if name not in CLAUSES:
                yield f"{name}/{len(node['Args'])}"
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from shfmt_calls(child)


def shfmt_parse(command):
    done = subprocess.run(
        ["shfmt", "-ln=bash", "--to-json"], input=command.encode(), capture_output=True, check=False
    )
    return Counter(shfmt_calls(json.loads(done.stdout))) if done.returncode == 0 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", help="the built tests/unit/rules/rules_probe")
    parser.add_argument("data", type=Path, nargs="+", metavar="FILE.jsonl")
    options = parser.parse_args()
    commands = [
        json.loads(line)["command"] for path in options.data for line in path.open(encoding="utf-8")
    ]
    counts = Counter()
    for command, ours in zip(commands, our_parses(options.probe, commands), strict=True):
        if bash_accepts(command) == (ours is not None):
            counts["bash"] += 1
        else:
            print(f"only {'bash' if ours is None else 'agentjail'} accepts {command[:300]!r}")
        theirs = None if ours is None else shfmt_parse(command)
        if theirs is None:
            continue
        counts["both"] += 1
        if theirs == ours:
            counts["shfmt"] += 1
        else:
            print(f"ours {list(ours - theirs)}, shfmt {list(theirs - ours)} in {command[:300]!r}")
    print(f"agrees with bash -n on {counts['bash']}/{len(commands)}")
    print(f"finds the same commands as shfmt in {counts['shfmt']}/{counts['both']} that both parse")
    return 0 if counts["bash"] >= 0.995 * len(commands) else 1


if __name__ == "__main__":
    raise SystemExit(main())
