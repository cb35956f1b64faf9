"""The systemd units and the launchd plist, and `install --service`."""

import plistlib
import shutil

import pytest
from support import machine
from support.agents import stand_in
from support.box import is_alive
from support.control import ctl_json

UNITS = "~/.config/systemd/user"
PLIST = "~/Library/LaunchAgents/local.agentjail.daemon.plist"


@pytest.fixture
def calls(box):
    """Stands in for both managers, and returns what they were asked."""
    log = box.write(box.root / "calls", "")
    for name in ("systemctl", "launchctl"):
        program = stand_in(box, name, f'echo {name} "$@" >>{log}')
    box.env["PATH"] = f"{program.parent}:{box.env['PATH']}"
    return lambda: log.read_text().splitlines()


@pytest.fixture
def odd_prefix(box):
    prefix = box.root / "a b & <c> 100% $d"
    shutil.copytree(box.programs, prefix, symlinks=True)
    return prefix


def verify(box, directory):
    runtime = {"XDG_RUNTIME_DIR": str(box.mkdir(box.root / "runtime"))}
    units = [directory / f"agentjail.{kind}" for kind in ("socket", "service")]
    result = box.run(["systemd-analyze", "--user", "--man=no", "verify", *units], env=runtime)
    return result.status, [line for line in result.err.splitlines() if "agentjail." in line]


def test_systemd_accepts_the_installed_units(box, calls, odd_prefix):
    box.run([odd_prefix / "agentjailctl", "install", "--service"]).ok()
    assert verify(box, box.path(UNITS)) == (0, [])
    assert "systemctl --user enable agentjail.socket" in calls()
    assert calls()[-1] == "systemctl --user restart agentjail.socket"
    assert (
        box.read(f"{UNITS}/agentjail.socket")
        == (machine.REPOSITORY / "systemd/agentjail.socket").read_text()
    )
    (odd_prefix / "agentjail-daemon").unlink()
    assert verify(box, box.path(UNITS))[0] != 0


def test_the_plist_names_the_program_as_text(box, calls, odd_prefix):
    printed = box.run([odd_prefix / "agentjailctl", "install", "--service=launchd", "--print"]).ok()
    assert calls() == [] and not box.path("~/Library").exists()
    box.run([odd_prefix / "agentjailctl", "install", "--service=launchd"]).ok()
    assert box.read(PLIST) == printed
    job = plistlib.loads(printed.encode())
    assert job["ProgramArguments"] == [str(odd_prefix / "agentjail-daemon")]
    assert calls()[-1] == f"launchctl bootstrap gui/{box.user.pw_uid} {box.path(PLIST)}"
    box.ctl("uninstall", "--service").ok()
    assert calls()[-1] == f"launchctl bootout gui/{box.user.pw_uid}/{job['Label']}"
    assert not box.path(PLIST).exists()


@pytest.mark.parametrize("arguments", [["--service"], []])
def test_install_is_idempotent_and_uninstall_undoes_it(box, calls, arguments):
    daemon = box.status()["daemon"]["pid"]
    box.ctl("install", "--service").ok()
    assert not is_alive(daemon) and not box.path("~/.claude").exists()
    assert box.ctl("install", "--service").ok().count("Already installed") == 2
    box.ctl("uninstall", *arguments).ok()
    assert list(box.path(UNITS).iterdir()) == []
    assert "systemctl --user disable agentjail.socket" in calls()


def test_an_edited_unit_is_reported_and_kept_as_a_backup(box, calls):
    box.ctl("install", "--service").ok()
    box.write(f"{UNITS}/agentjail.service", "mine")
    (check,) = [each for each in ctl_json(box, "doctor")["checks"] if each["name"] == "service"]
    assert check["state"] == "warn" and check["detail"].endswith("install --service")
    box.ctl("install", "--service").ok()
    assert box.read(f"{UNITS}/agentjail.service.agentjail-backup") == "mine"


def test_live_sandboxes_keep_their_daemon(box, calls):
    box.start_shield("sleep 60")
    daemon = box.status()["daemon"]["pid"]
    assert "next login" in box.ctl("install", "--service").ok()
    box.ctl("uninstall", "--service").ok()
    assert is_alive(daemon)
    assert not [call for call in calls() if " stop " in call or "start " in call]


def test_without_a_manager_nothing_is_written(box):
    program = stand_in(box, "systemctl", "echo Failed to connect to bus >&2; exit 1")
    result = box.ctl("install", "--service", env={"PATH": f"{program.parent}:{box.programs}"})
    assert result.status == 1 and "starts on first use" in result.err
    assert "connect to bus" in result.err and not box.path("~/.config").exists()
    assert box.ctl("install", "--service=upstart").status == 2
