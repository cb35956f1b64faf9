"""cpython_suite.py: runs CPython's tests of the system's interface, and prints their outcomes.

Standard input has a JSON object. `only`, if present, lists the tests to run. Those that match a
pattern in `expected` are known to differ, and get little time, since some wait for ever.
The output maps each test's name to its outcome and the details.
"""

import fnmatch
import gc
import importlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest

# How many processes share each module. Those that mostly sleep get more.
WORKERS = dict(os=1, posix=1, shutil=1, pathlib=1, socket=6, epoll=1, subprocess=3, signal=5)
LEFT_OUT = "test_socket.ThreadedVSOCK"  # A network namespace does not hold vsock in.
PATIENCE, LITTLE_PATIENCE = 60, 1


def cases(suite):
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]


def outcome_of(case):
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    if problems := result.errors + result.failures:
        return "failed", problems[0][1][-800:]
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def run_apart(case, seconds):
    """In a process of its own, so that what a test leaves behind cannot fail the next."""
    with tempfile.TemporaryFile("w+") as report:
        if (child := os.fork()) == 0:
            try:
                os.setpgid(0, 0)
                json.dump(outcome_of(case), report)
                report.flush()
            finally:
                os._exit(0)
        process = os.pidfd_open(child)
        if not select.select([process], [], [], seconds)[0]:
            os.killpg(child, signal.SIGKILL)
        os.close(process)
        status = os.waitpid(child, 0)[1]
        report.seek(0)
        return json.loads(report.read() or f'["failed", "hung or crashed: status {status}"]')


def work(module, share, order):
    from test import support

    support.use_resources = []  # As by default: none of the tests that need the internet.
    outcomes = {}
    suite = unittest.defaultTestLoader.loadTestsFromModule(
        importlib.import_module(f"test.test_{module}")
    )
    gc.freeze()  # Or each test's collection would copy all of this process's memory.
    for case in list(cases(suite))[share :: WORKERS[module]]:
        name = case.id().removeprefix("test.")
        if name in order.get("only", [name]) and not name.startswith(LEFT_OUT):
            expected = any(fnmatch.fnmatchcase(name, each) for each in order["expected"])
            outcomes[name] = run_apart(case, LITTLE_PATIENCE if expected else PATIENCE)
            if os.listdir():
                subprocess.run("chmod -R u+rwX .; find . -mindepth 1 -delete", shell=True)
    return outcomes


def main():
    order = json.load(sys.stdin)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    workers = []
    for module, count in WORKERS.items():
        if not any(name.startswith(f"test_{module}.") for name in order.get("only", [])):
            count = 0 if "only" in order else count
        for share in range(count):
            directory = os.path.abspath(tempfile.mkdtemp(dir="."))
            report = tempfile.TemporaryFile("w+")
            if (child := os.fork()) == 0:
                os.chdir(directory)
                os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
                json.dump(work(module, share, order), report)
                report.flush()
                os._exit(0)
            workers.append((child, directory, report))
    outcomes = {}
    for child, directory, report in workers:
        assert os.waitpid(child, 0)[1] == 0
        report.seek(0)
        outcomes |= json.load(report)
        shutil.rmtree(directory)
    json.dump(outcomes, sys.stdout)


if __name__ == "__main__":
    main()
