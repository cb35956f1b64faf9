"""The black-box workbench, with no policy file."""

import subprocess

import pytest
from support import machine, tiers

WORKBENCH = machine.REPOSITORY / "tests/workbench"


@pytest.fixture
def workbench(box):
    # The bench's own user must be able to read it.
    for source in WORKBENCH.glob("*.py"):
        box.write(box.root / source.name, source.read_text())

    def run(*arguments):
        after = ["--after", "agentjailctl daemon stop --force"]
        result = box.run(
            ["python3", "-B", box.root / "workbench.py", *after, *arguments],
            timeout=280,
            stderr=subprocess.STDOUT,
        )
        print(result.out)
        return result.out.splitlines()[-1]

    return run


def test_unconfined_control(workbench):
    assert workbench("--only", "^guard/", "--", "env") == "work 0/0, guard 0/23"


def test_shield(workbench):
    assert workbench("--", "agentjail-shield", "--") == "work 34/34, guard 23/23"


@pytest.mark.parametrize(
    "host",
    [
        "ubuntu-abi4",
        pytest.param("container", marks=pytest.mark.slow),
        pytest.param("container-abi2", marks=pytest.mark.slow),
        pytest.param("no-landlock", marks=pytest.mark.slow),
    ],
)
def test_lower_tiers(box, workbench, host):
    tiers.move_to(box, host)
    # The workbench gives each case an environment of its own.
    abi = [f"{name}={value}" for name, value in box.env.items() if name.startswith("AGENTJAIL_")]
    assert workbench("--", "env", *abi, "agentjail-shield", "--") == "work 34/34, guard 23/23"


def test_permish_terminals_signals_and_git(workbench):
    cases = "ctrl-c|resize|tty|pty|sigterm|exit-status|work/git|symlinked|stdout|connect|process"
    assert (
        workbench("--only", cases, "--", "permish", "--write-git", "--") == "work 15/15, guard 4/4"
    )
