"""run_all.py PART...: runs the suites that scripts/test has built, and adds up their results."""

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
PROMISED = re.compile("scripts/test .*installs")  # In the reason for a skip that must not happen.

# The longest come first, so that no core is left idle at the end. Size is mostly a good guess.
LONGEST = {"test_cpython", "test_workbench"}
E2E = sorted(
    Path("tests/e2e").glob("test_*.py"),
    key=lambda file: (file.stem not in LONGEST, -file.stat().st_size),
)
OWN_PART = {"test_cloud", "test_package"}
# These files test the daemon, so they run again on the one built with ASan and UBSan.
DAEMON_TESTS = """
    agent_socket approvals audit credentials ctl evidence gateway hook managed network_allowlist
    network_ports network_proxies network_relay outside policy services session_apply storage tunnel
    ui_server
""".split()
RELEASE = ["env", f"AGENTJAIL_BUILD={Path('build').resolve()}"]
SANITIZED = [
    "env",
    f"AGENTJAIL_TEST_DAEMON={Path('build-sanitize/daemon/agentjail-daemon').resolve()}",
]


def pytest(name, *selection):
    """One process a file, since each takes network and mount namespaces of its own."""
    command = [sys.executable, "-B", "-m", "pytest", "-q", f"--junitxml={REPORT}"]
    return [*command, *selection, f"tests/e2e/{name}.py"]


def unit_tests(build, pattern="*_test"):
    for program in sorted(Path(build, "tests").glob(pattern)):
        # ThreadSanitizer 14 cannot start under the address randomisation of newer kernels.
        command = ["setarch", "--addr-no-randomize", program]
        yield str(program), [*command, "--gtest_brief=1", f"--gtest_output=xml:{REPORT}"]


def everyday():
    yield from unit_tests("build-test")
    for file in E2E:
        if file.stem not in OWN_PART and "pytestmark = pytest.mark.slow" not in file.read_text():
            yield file.stem, pytest(file.stem, "-m", "not slow")


def slow():
    for file in E2E:
        if file.stem not in OWN_PART and re.search("mark.slow|QUICK_NAMES", file.read_text()):
            yield f"{file.stem}, slow", pytest(file.stem, "-m", "slow")


def release():
    yield "test_package", RELEASE + pytest("test_package")
    yield "test_workbench, release", RELEASE + pytest("test_workbench", "-k", "test_shield")


def kernels():
    for kernel in ("6.1", "6.12"):
        command = ["tests/kernels/run", f"--kernel={kernel}", f"--junitxml={REPORT}"]
        yield f"Linux {kernel}", RELEASE + command


def cluster():
    yield "test_cloud", RELEASE + pytest("test_cloud")


def sanitizers():
    for name in DAEMON_TESTS:
        yield f"test_{name}, sanitized", SANITIZED + pytest(f"test_{name}", "-m", "not slow")
    yield from unit_tests("build-sanitize")
    yield from unit_tests("build-threads", "concurrency_test")


def fuzzers():
    yield "fuzz", ["tests/fuzz/run"]


def macos():
    yield "macos", ["tests/macos/compile"]


PARTS = [macos, kernels, cluster, fuzzers, slow, release, everyday, sanitizers]  # Longest first.


def read_report(report):
    counts, skips = Counter(), []
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            counts["failed"] += 1
        elif skipped is not None and PROMISED.search(skipped.get("message", "")):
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


def main(names):
    suites = [suite for part in PARTS if part.__name__ in names for suite in part()]
    # One more than there are cores, since many tests mostly wait.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
        totals = sum(pool.map(run, suites), Counter())
    print(f"{totals['skipped']} skipped\n{describe(totals)}")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
