"""The log of a detached session: its bound, and what is said of the rest."""

import json
import re

from support import machine
from support.box import wait_until
from support.sessions import copy_of, listed, session

LIMIT = 32 << 20
LINE = 1024
DROPPED = re.compile(r"\[agentjail: (\d+) bytes of earlier output were dropped\]")
FLOOD = "seq -f %01023.0f 0 $(($1 - 1))"


def detach(box, script, *args):
    assert box.shield(script, *args, flags=["--detach", "--session", "try"]).ok() == "try\n"
    return box.path("~/.agentjail/session-logs/try.log")


def wait_for_stop(box):
    wait_until(lambda: listed(box)["try"]["state"] == "stopped", "the session to stop", 90)


def test_it_keeps_the_newest_output_and_counts_the_rest(box):
    log = detach(box, FLOOD, 50000)
    wait_for_stop(box)
    notice, first = box.sh("agentjailctl session logs try | head -2").ok().splitlines()
    assert int(DROPPED.fullmatch(notice)[1]) == int(first) * LINE > 0
    kept = log.read_text().splitlines()[1:]
    assert list(map(int, kept)) == list(range(int(first), 50000))
    assert LIMIT / 2 - LINE <= log.stat().st_size <= LIMIT
    assert [file.name for file in log.parent.iterdir()] == ["try.log"]
    usage = json.loads(session(box, "usage", "--json", "try").ok())
    assert usage["stored_bytes"] >= log.stat().st_blocks * 512


def test_launches_add_to_one_log_that_none_can_empty_and_a_refused_one_adds_nothing(any_box):
    box = any_box
    detach(box, "echo one")
    wait_for_stop(box)
    detach(
        box, "echo two >/dev/stdout; echo three >/dev/stderr; until [ -e go ]; do sleep .05; done"
    )
    refused = box.shield("echo four", flags=["--detach", "--session", "try"])
    assert refused.status == 1 and refused.err
    box.write(copy_of(box) / "go", "")
    wait_for_stop(box)
    lines = session(box, "logs", "try").ok().splitlines()
    assert [line for line in lines if not line.startswith("agentjail: ")] == ["one", "two", "three"]


def test_on_a_full_disk_the_command_goes_on_and_the_loss_is_counted(box, needs_root):
    logs = box.mkdir("~/.agentjail/session-logs")
    machine.admin("mount", "-t", "tmpfs", "-o", f"size=64k,uid={box.user.pw_uid}", "tmpfs", logs)
    try:
        detach(box, f"{FLOOD}; touch done; until [ -e go ]; do sleep .05; done; echo end", 1000)
        wait_until((copy_of(box) / "done").exists, "the output")
        machine.admin("mount", "-o", "remount,size=4m", logs)
        box.write(copy_of(box) / "go", "")
        wait_for_stop(box)
        shown = session(box, "logs", "try").ok()
        notice = re.search(r"\n\[agentjail: (\d+) bytes of output could not be written\]\n", shown)
        assert len(shown) - len(notice[0]) + int(notice[1]) == 1000 * LINE + len("end\n")
    finally:
        machine.admin("umount", "--lazy", logs)
