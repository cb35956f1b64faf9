"""scripts/quickstart's decisions. The build, sudo and AppArmor are stand-ins here.

tests/fresh_root runs the script for real.
"""

import os
import shutil
from pathlib import Path

import pytest
from support import machine
from support.agents import stand_in
from support.terminal import Terminal

PROFILE = Path("/etc/apparmor.d/agentjail")
MESON = """
case $1 in
  setup | configure) mkdir -p build && touch build/build.ninja && echo "$4" >build/prefix ;;
  install) bin=${7-}$(cat build/prefix)/bin && mkdir -p "$bin" && cp -P "$PROGRAMS"/* "$bin" ;;
esac
"""


@pytest.fixture
def quickstart(box):
    checkout = box.mkdir(box.root / "check out")
    for folder in ("scripts", "packaging"):
        shutil.copytree(machine.REPOSITORY / folder, checkout / folder)
    box.env["PATH"] = machine.SYSTEM_PATH
    stand_ins = {"meson": MESON, "ninja": "", "dpkg-query": "echo installed"}
    stand_ins |= {"sudo": 'echo "sudo $1" >>~/log; exec "$@"'}
    stand_ins |= {"apparmor_parser": 'echo "parser $*" >>~/log; test ! -e ~/refuse'}
    for name, script in stand_ins.items():
        program = stand_in(box, name, script)
    box.env |= {"PATH": f"{program.parent}:{machine.SYSTEM_PATH}", "PROGRAMS": str(box.programs)}
    return checkout / "scripts/quickstart"


@pytest.fixture
def restricted(needs_root, box):
    """Ubuntu's sysctl, and system directories that the stand-in for sudo can write."""
    covered = {"/proc/sys/kernel": "sysctl", "/usr/local": "local", PROFILE.parent: "profiles"}
    box.write(box.root / "sysctl/apparmor_restrict_unprivileged_userns", "1\n")
    PROFILE.parent.mkdir(exist_ok=True)
    for target, name in covered.items():
        machine.bind(box.mkdir(box.root / name), target)
    yield
    for target in covered:
        machine.check(machine.libc.umount2(os.fsencode(target), 2), "unmount")


def test_it_installs_and_runs_the_command_where_it_was_started(box, quickstart):
    result = box.run([quickstart, "--prefix=~/a b", "--", "cat", "README.md", "-"], input="more\n")
    assert result.ok() == "hello\nmore\n" and "AppArmor" not in result.err
    assert box.path("~/a b/bin/agentjail").exists() and not box.path("~/log").exists()


def test_on_macos_the_packages_come_from_homebrew(box, quickstart):
    stand_in(box, "uname", "echo Darwin")
    result = box.run([quickstart, "--", "true"])
    assert result.status == 1 and "Homebrew" in result.err
    stand_in(box, "brew", 'echo "brew $*" >>~/log; echo /opt/homebrew')
    stand_in(box, "ninja", 'echo "$PKG_CONFIG_PATH" >>~/log')
    box.run([quickstart, "--", "true"]).ok()
    assert "brew bundle --no-upgrade --file=packaging/Brewfile" in box.read("~/log")
    assert "/opt/homebrew/opt/libarchive/lib/pkgconfig" in box.read("~/log")


@pytest.mark.parametrize(
    "arguments", ["ls", "--", "--prefix", "--prefx=x", "--prefix /proc/x", "--apparmor --prefix x"]
)
def test_bad_usage_builds_nothing(box, quickstart, arguments):
    result = box.run([quickstart, *arguments.split()])
    assert result.status == 2 and result.err.count("\n") == 1
    assert not (quickstart.parents[1] / "build").exists()


@pytest.mark.parametrize("answer, accepted", [("y", True), ("", False)])
def test_under_apparmor_it_offers_the_profile(box, quickstart, restricted, answer, accepted):
    with Terminal(box, [quickstart, "--", "echo", "it", "ran"]) as terminal:
        assert "/usr/local" in terminal.expect("[y/N]")
        terminal.send(answer + "\n")
        terminal.expect("it ran")
    assert Path("/usr/local/bin/agentjail").exists() == PROFILE.exists() == accepted
    assert box.path("~/.local/bin/agentjail").exists() != accepted
    if accepted:
        assert (
            PROFILE.read_text() == (machine.REPOSITORY / "packaging/apparmor/agentjail").read_text()
        )
        assert box.read("~/log").endswith(f"sudo apparmor_parser\nparser -r {PROFILE}\n")


def test_with_no_terminal_it_names_the_flag_and_takes_no_input(box, quickstart, restricted):
    result = box.run([quickstart, "--", "cat"], input="y\n")
    assert result.ok() == "y\n" and "scripts/quickstart --apparmor" in result.err
    assert not box.path("~/log").exists()


def test_no_apparmor_skips_the_offer(box, quickstart, restricted):
    result = box.run([quickstart, "--no-apparmor", "--", "true"])
    assert result.status == 0 and "Going on without" not in result.err and not PROFILE.exists()


def test_a_profile_that_does_not_load_is_taken_back(box, quickstart, restricted):
    box.write("~/refuse", "")
    result = box.run([quickstart, "--apparmor", "--", "true"])
    assert result.status == 1 and "refused the profile" in result.err and not PROFILE.exists()
