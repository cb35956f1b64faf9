"""Managed policy as a property list, the form in which an MDM profile delivers it."""

import plistlib
import shutil
from pathlib import Path

import pytest

PARTS = Path("/etc/agentjail/managed.d")


@pytest.fixture
def deploy(needs_root):
    PARTS.mkdir(parents=True)
    yield (PARTS / "profile.plist").write_bytes
    shutil.rmtree(PARTS.parent)


@pytest.mark.parametrize("form", [plistlib.FMT_XML, plistlib.FMT_BINARY], ids=["xml", "binary"])
@pytest.mark.parametrize(
    "entries",
    [
        {"sandbox": {"required": True}, "file": {"deny": ["~/payroll"]}, "PayloadUUID": "1"},
        {"sandbox.required": "true", "file.deny": ["~/payroll"], "network.host_ports": [5432]},
    ],
    ids=["sections", "dotted"],
)
def test_it_is_a_floor(box, deploy, entries, form):
    box.write("~/payroll/list", box.canary)
    deploy(plistlib.dumps(entries, fmt=form))
    box.refused("cat ~/payroll/list", flags=["--no-sandbox"])


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "not a property list"),
        (b"bplist00 cut short", "not a property list"),
        (plistlib.dumps({"sandbox.requierd": True}), "sandbox.required"),
        (plistlib.dumps({"sandbox.required": b"yes"}), "use strings"),
        (plistlib.dumps({"sandbox.required": True, "sandbox": {"required": False}}), "twice"),
    ],
    ids=["empty", "cut", "misspelt", "data", "twice"],
)
def test_a_broken_one_fails_closed(box, deploy, content, message):
    deploy(content)
    result = box.shield("echo ran")
    assert (result.status, result.out) == (1, "") and message in result.err
