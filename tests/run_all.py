"""Runs every suite of a finished build, a few at a time, and adds up their results."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

REPORT = "{report}"  # In a command: where it writes JUnit XML.
PROMISED = "scripts/test installs it"  # In the reason for a skip that must not happen here.


# These files test the daemon, so they get the one built with ASan and UBSan.
DAEMON_TESTS = """
    agent_socket approvals audit credentials ctl evidence gateway hook managed network_allowlist
    network_ports network_proxies network_relay outside policy services session_apply storage tunnel
    ui_server
""".split()
SANITIZED = [
    "env",
    f"AGENTJAIL_TEST_DAEMON={Path('build-sanitize/daemon/agentjail-daemon').resolve()}",
]


def suites():
    yield "kernels", ["tests/kernels/run", f"--junitxml={REPORT}"]
    yield "macos", ["tests/macos/compile"]
    yield "fuzz", ["tests/fuzz/run"]
    # One process a file, since each takes network and mount namespaces of its own.
    for file in sorted(Path("tests/e2e").glob("test_*.py"), key=lambda file: -file.stat().st_size):
        command = [sys.executable, "-B", "-m", "pytest", "-q", f"--junitxml={REPORT}", file]
        sanitized = file.stem.removeprefix("test_") in DAEMON_TESTS
        yield file.stem, (SANITIZED if sanitized else []) + command
    units = sorted(Path("build-sanitize/tests").glob("*_test"))
    for program in [*units, Path("build-threads/tests/concurrency_test")]:
        # ThreadSanitizer 14 cannot start under the address randomisation of newer kernels.
        command = ["setarch", "--addr-no-randomize", program]
        yield str(program), [*command, "--gtest_brief=1", f"--gtest_output=xml:{REPORT}"]


def read_report(report):
    counts, skips = Counter(), []
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            counts["failed"] += 1
        elif skipped is not None and PROMISED in skipped.get("message", ""):
            counts["failed"] += 1
            skips.append(f"  FAILED {case.get('name')}: {skipped.get('message')}, but did not")
        elif skipped is not None:
            counts["skipped"] += 1
            skips.append(f"  skipped {case.get('name')}: {skipped.get('message')}")
        else:
            counts["passed"] += 1
    return counts, skips


def describe(counts):
    return f"{counts['passed']} passed, {counts['failed']} failed"


def run(suite):
    name, command = suite
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        argv = [str(word).replace(REPORT, str(report)) for word in command]
        with open(Path(scratch, "log"), "w+", errors="replace") as log:
            status = subprocess.run(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ).returncode
            log.seek(0)
            output = log.read()
        counts, skips = read_report(report) if report.exists() else (Counter(), [])
    if totals := re.search(r"^(\d+) passed, (\d+) failed\n\Z", output, re.MULTILINE):
        counts = Counter(passed=int(totals[1]), failed=int(totals[2]))
    if (status != 0 or not counts.total()) and not counts["failed"]:
        counts["failed"] = 1
    lines = [output[-20000:]] if counts["failed"] else []
    lines += [f"{name}: {describe(counts)} in {time.monotonic() - started:.0f} s", *skips]
    print("\n".join(lines), flush=True)
    return counts


def main():
    # One more than there are cores, since many tests mostly wait.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
        totals = sum(pool.map(run, suites()), Counter())
    print(f"{totals['skipped']} skipped\n{describe(totals)}")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
