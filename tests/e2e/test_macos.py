"""A Mac's path through the launcher and the daemon, taken on Linux.

sandbox-exec is a stand-in that confines nothing. tests/unit/seatbelt judges the profiles.
"""

import shutil

import pytest
from support import machine
from support.agents import run_agent
from support.box import bash
from support.web import recorded

pytest_plugins = ["support.web"]

SANDBOX_EXEC = """#!/bin/bash
[[ $1 == -p ]] || exit 64
printf '%s' "$2" > ~/profile; shift 2
while [[ $1 == -D* ]]; do printf '%s\\0' "$1" >> ~/parameters; shift; done
[[ $1 == -- ]] && exec "${@:2}"
"""


@pytest.fixture
def bare_mac(box):
    programs = box.root / "mac"
    shutil.copytree(box.programs, programs, symlinks=True)
    shutil.copy(machine.BUILD / "client/agentjail-as-on-macos", programs / "agentjail")
    box.env["PATH"] = f"{programs}:{machine.SYSTEM_PATH}"
    return box


@pytest.fixture
def mac(needs_root, bare_mac):
    added = bare_mac.write(bare_mac.root / "added/sandbox-exec", SANDBOX_EXEC, 0o755).parent
    machine.admin("mount", "-t", "overlay", "-o", f"lowerdir={added}:/usr/bin", "none", "/usr/bin")
    yield bare_mac
    machine.check(machine.libc.umount2(b"/usr/bin", 2), "unmount")


def test_the_profile_is_printed_on_linux(box):
    box.cwd = box.mkdir('~/odd ") (allow default) ("')
    result = box.run(["agentjail-shield", "--profile-print", "--platform", "macos"])
    rules = [line for line in result.err.splitlines() if line and not line.startswith(";")]
    assert result.ok() == "" and rules[:2] == ["(version 1)", "(deny default)"]
    assert f'(deny file-read* file-write* (subpath "{box.home}/.ssh"))' in result.err
    assert '") (allow default) ("' not in "\n".join(rules)
    for flags in (["--platform=macos", "--", "true"], ["--profile-print", "--platform=windows"]):
        assert box.run(["agentjail-shield", *flags]).status == 64


def test_traffic_goes_through_the_proxy_that_the_profile_opens(mac, web):
    web.policy(mac, "blocked_hosts: [other.test]")
    script = """
        curl -fsS https://shop.test/; ! curl -fs https://other.test/ || exit 9
        ! curl -fs -x "${HTTPS_PROXY##*@}" https://shop.test/ || exit 9
        echo " ${HTTPS_PROXY##*:}"
    """
    page, port = mac.shield(script, flags=["--tunnel"]).ok().split()
    assert page == "hello" and f'(remote ip "localhost:{port}")' in mac.read("~/profile")
    assert recorded(mac, kind="net", verdict="allow", subject="GET shop.test/")
    assert mac.audit(kind="launch")[0]["details"]["tier"] == "seatbelt"


def test_claude_is_hooked_and_recorded(mac):
    (push,) = run_agent(mac, "claude", ["git push --force origin main"]).results()
    assert "no-git-push-force" in push and mac.audit(kind="provider")


def test_the_temporary_directory_is_one_whose_sockets_can_be_reached(mac):
    temporary = mac.shield('touch "$TMPDIR/file"; echo "$TMPDIR"').ok().strip()
    lines = mac.read("~/profile").splitlines()
    assert any("network-outbound" in line and f'"{temporary}"' in line for line in lines)


def test_permish_gets_a_fresh_temporary_directory(mac):
    mac.cwd = mac.mkdir("~/caf\u00e9")
    temporary = mac.run(["permish", "--", *bash('ls -A "$TMPDIR"; echo "$TMPDIR"')]).ok()
    assert temporary.startswith(str(mac.home)) and temporary.count("\n") == 1
    assert '(remote ip "localhost:*")' in mac.read("~/profile")
    assert f"={mac.cwd}\0" in mac.read("~/parameters") and mac.read("~/profile").isascii()


def test_without_sandbox_exec_only_a_launch_that_accepts_it_runs(bare_mac):
    refused = bare_mac.shield("echo ran")
    assert (refused.status, refused.out) == (1, "")
    assert "sandbox-exec" in refused.err and "--no-sandbox" in refused.err
    bare_mac.env["AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED"] = "1"
    result = bare_mac.shield("echo ran")
    assert result.ok() == "ran\n" and "NOT SANDBOXED" in result.err and "sandbox-exec" in result.err
    assert bare_mac.run(["permish", "--", "true"]).status == 127
    bare_mac.policy("sandbox: {required: true}")
    assert bare_mac.shield("true").status == 1
