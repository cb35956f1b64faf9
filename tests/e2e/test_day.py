"""A developer's day: the black-box cases of tests/day, on each tier and with no policy file."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from support import agents, machine, mock_model, tiers

DAY = machine.REPOSITORY / "tests/day"
CASES = sorted(case.stem for case in DAY.glob("cases/*.sh"))
TOOL_IS_MISSING = 77


def run_case(box, case):
    # The box's user may be unable to read the checkout.
    day = box.mkdir(box.root / "day")
    for source in (DAY / "lib.sh", DAY / f"cases/{case}.sh", Path(mock_model.__file__)):
        box.write(day / source.name, source.read_text())
    node = Path(shutil.which("node")).resolve().parent
    env = {
        "DAY": str(day),
        "PATH": f"{box.env['PATH']}:{agents.PROGRAMS}:{node}",
        "SHELL": "/bin/bash",
        "WRAP": "agentjail run --",
        "XDG_RUNTIME_DIR": str(box.mkdir(box.root / "runtime")),
    }
    script = f'. "$DAY/lib.sh"; . "$DAY/{case}.sh"'
    with open(box.write(box.root / "output", ""), "w") as output:
        process = box.spawn(["bash", "-c", script], env=env, stdout=output, stderr=output)
        process.stdin.close()
        status = process.wait()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # The scripted model.
    if status == TOOL_IS_MISSING:
        pytest.skip(f"{case} lacks a program; scripts/test installs it")
    assert status == 0, box.read(box.root / "output")


@pytest.mark.parametrize("case", CASES)
def test_on_the_full_tier(any_box, case):
    run_case(any_box, case)


@pytest.mark.parametrize("host", ["no-landlock", "ubuntu-abi4"])
@pytest.mark.parametrize("case", CASES)
def test_on_a_lower_tier(box, case, host):
    run_case(tiers.move_to(box, host), case)
