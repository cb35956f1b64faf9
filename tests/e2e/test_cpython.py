"""CPython's own tests of the system's interface pass in each tier as they do outside.

DIFFERENCES lists the exceptions, and docs/hosts.md states them for users.
"""

import fnmatch
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import machine, tiers
from support.box import Box

SUITE = Path(__file__).with_name("support") / "cpython_suite.py"
HOSTS = ["full", "no-landlock", "ubuntu-abi4", "container", "container-abi2"]

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Difference:
    tiers: list[str]
    reason: str
    tests: list[str]  # Patterns.


DIFFERENCES = [
    Difference(
        ["full", "mounts"],
        "A user namespace maps only the user's own IDs, so another's is EINVAL, and not EPERM.",
        [
            "test_os.ChownFileTests.test_chown_without_permission",
            "test_subprocess.POSIXProcessTestCase.test_group",
            "test_subprocess.POSIXProcessTestCase.test_user",
        ],
    ),
    Difference(
        ["landlock"],
        "UDP cannot send: each datagram names its address where no filter can see it.",
        [
            "test_socket.BasicUDP*Test.*",
            "test_socket.Recvmsg*UDP*Test.*",
            "test_socket.SendmsgUDP*Test.*",
            "test_socket.UDPLITETimeoutTest.*",
        ],
    ),
]


def run_suite(box, prefix, **order):
    suite = box.write(SUITE.name, SUITE.read_text())
    argv = [*prefix, "/usr/bin/python3", suite]
    return json.loads(box.run(argv, input=json.dumps(order), timeout=1500).ok())


def matching(names, patterns):
    return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}


@pytest.fixture(scope="module")
def passed_outside(run_directory, programs):
    if not Path("/usr/lib/python3.11/test/test_os.py").exists():
        pytest.skip("needs libpython3.11-testsuite; scripts/test installs it")
    box = Box(run_directory, programs, machine.USER)
    outcomes = run_suite(box, [], expected=[])
    box.close()
    passed = [name for name, (outcome, _) in outcomes.items() if outcome == "passed"]
    assert len(passed) > 1500
    return passed


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("host", HOSTS)
def test_what_passes_outside_passes_inside(box, passed_outside, host):
    tier = "full" if host == "full" else tiers.HOSTS[host].tier
    if host != "full":
        tiers.move_to(box, host)
    listed = [each for each in DIFFERENCES if tier in each.tiers]
    expected = [pattern for each in listed for pattern in each.tests]

    def failures(names):
        outcomes = run_suite(box, ["agentjail", "run", "--"], only=names, expected=expected)
        assert sorted(outcomes) == sorted(names)
        return {name: text for name, (outcome, text) in outcomes.items() if outcome != "passed"}

    failed = failures(passed_outside)
    print(f"{len(failed)} of {len(passed_outside)} differ")
    assert box.audit(kind="launch", verdict="allow")[0]["details"]["tier"] == tier
    assert [each.reason for each in listed if not matching(failed, each.tests)] == []

    # A few of these tests measure time, and can fail on a busy machine.
    for _ in range(3):
        failed = {name: failed[name] for name in set(failed) - matching(failed, expected)}
        if failed:
            print("again:", failed)
            failed = failures(list(failed))
    assert failed == {}
