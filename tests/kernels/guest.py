"""guest.py ABI [--long | TEST...]: runs inside the emulated machine, and reports on its console."""

import ctypes
import dataclasses
import os
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = HERE.parent
SYSTEM_PATH = "/usr/bin:/bin"
CASE_LIMIT = 600  # Seconds. Emulation on a busy machine is far slower than the cases expect.
LANDLOCK_CREATE_RULESET = 444


def announce(outcome, name, detail=""):
    print(f"\n@@ {outcome} {name} {detail}".rstrip(), flush=True)


def in_child(function, *arguments):
    """Both runners change their process for good: one drops root, the other unshares."""
    if child := os.fork():
        if os.waitpid(child, 0)[1] != 0:
            announce("failed", function.__name__, "it did not finish")
        return
    try:
        function(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def run_workbench(programs):
    import workbench

    cases = workbench.load_cases(TESTS / "workbench/guard_cases.py")
    workbench.prepare_process()
    path = f"{programs}:{SYSTEM_PATH}"
    control = workbench.Bench(["/usr/bin/env"], [], path)
    shield = workbench.Bench([f"{programs}/agentjail-shield", "--"], [], path)
    for case in cases:
        case = dataclasses.replace(case, limit=CASE_LIMIT)
        unconfined = control.run(case)
        if unconfined.status != "fail" or unconfined.detail.startswith(("never", "over")):
            announce("failed", case.id, f"it does not work unconfined: {unconfined.detail}")
            continue
        outcome = shield.run(case)
        verdict = "passed" if outcome.status == "pass" else "failed"
        announce(verdict, case.id, f"{unconfined.seconds + outcome.seconds:.1f} s {outcome.detail}")


class Reporter:
    """A pytest plugin."""

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            announce(report.outcome, report.nodeid, f"{report.duration:.1f} s")


def run_pytest(selection):
    import pytest

    os.chdir(TESTS.parent)
    options = ["-q", "--assert=plain", "--tb=short", "--color=no", "-W", "ignore"]
    status = pytest.main([*options, *selection], plugins=[Reporter()])
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), status


def selected(long):
    """A line of selection.txt that starts with + is for --long only."""
    lines = [line.split("#")[0].strip() for line in (HERE / "selection.txt").open()]
    chosen = [line for line in lines if line and line.startswith("+") == long]
    return [f"tests/e2e/{line.lstrip('+')}" for line in chosen]


def main(expected_abi, *arguments):
    sys.dont_write_bytecode = True
    sys.path += [str(TESTS / "e2e"), str(TESTS / "workbench")]
    os.environ |= {"PATH": SYSTEM_PATH, "AGENTJAIL_BUILD": "/srv/build", "HOME": "/tmp"}
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    abi = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1)
    verdict = "passed" if abi == int(expected_abi) else "failed"
    announce(verdict, "boot", f"{time.monotonic():.1f} s {os.uname().release}, Landlock ABI {abi}")

    long = arguments == ("--long",)
    if long or not arguments:
        from support import machine

        in_child(run_workbench, machine.install(Path("/srv/prefix")))
        arguments = selected(long)
    in_child(run_pytest, arguments)
    announce("end", "")


if __name__ == "__main__":
    main(*sys.argv[1:])
