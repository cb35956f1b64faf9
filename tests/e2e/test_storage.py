"""A running sandbox while the audit database is locked, corrupt or out of room."""

import contextlib
import itertools
import os

import pytest
from support import daemon, machine
from support.approvals import finish
from support.box import python, wait_until
from support.control import LiveSandbox, hook_script

DATABASE = "~/.agentjail/audit.db"
LOCK = """
    import sqlite3, sys
    database = sqlite3.connect(sys.argv[1], timeout=60)
    database.execute("BEGIN EXCLUSIVE")
    print("locked")
    sys.stdin.read()
"""


def hook_subjects(box):
    return [row["subject"] for row in box.audit(kind="hook")]


def test_under_a_lock_every_hook_denies_with_the_cause_and_queued_rows_outlast_a_crash(box):
    # A hook that timed out would pass under this.
    box.policy("daemon_unreachable: allow\n")
    live, server = LiveSandbox(box), daemon.serving_pid(box)
    locker = box.spawn(python(LOCK, box.path(DATABASE)))
    assert locker.stdout.readline() == "locked\n"

    crowd = "for n in $(seq 12); do (%s) 2>said$n & done; wait" % hook_script(box, "echo during")
    live.status_of(crowd)
    assert all("database is locked" in box.read(f"said{n}") for n in range(1, 13))
    result = box.shield("echo ran")
    assert result.out == "" and "database is locked" in result.err
    assert not live.reaches("refused.example.test")
    daemon.kill(server)
    assert live.hook_denies("echo during")
    assert "locked" in box.ctl("status").ok()

    finish(locker).ok()
    assert not live.hook_denies("echo after")
    assert hook_subjects(box) == ["echo after"]
    assert len(box.audit(kind="net", subject="refused.example.test")) == 1
    box.ctl("audit", "verify").ok()


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"garbage " * (path.stat().st_size // 8))


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("damage", [overwrite, lambda path: os.truncate(path, 0)])
def test_a_log_that_is_damaged_while_in_use_is_set_aside(box, damage, crash):
    live = LiveSandbox(box)
    assert not live.hook_denies("echo old")
    box.ctl("daemon", "restart").ok()  # That moves the rows into the main file.
    assert not live.hook_denies("echo recent")
    server, inode = daemon.serving_pid(box), box.path(DATABASE).stat().st_ino
    damage(box.path(DATABASE))
    if crash:
        daemon.kill(server)
    assert not live.hook_denies("echo during")
    box.ctl("audit", "verify")

    [aside] = box.path("~/.agentjail").glob("audit.db.corrupt-*[0-9]")
    assert aside.stat().st_ino == inode
    assert b"echo recent" in aside.with_name(aside.name + "-wal").read_bytes()
    assert aside.name in box.ctl("status").ok()
    assert not live.hook_denies("echo after")
    assert box.audit()[0]["rule"] == "audit/set-aside" and hook_subjects(box)[-1] == "echo after"
    assert aside.name in box.ctl("audit", "verify").out
    aside.rename(box.home / aside.name)
    box.ctl("audit", "verify").ok()


def test_a_database_with_other_tables_is_set_aside(box):
    box.ctl("daemon", "start").ok()
    box.ctl("daemon", "stop").ok()
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('DROP TABLE bodies')"
    box.run(python(script, box.path(DATABASE))).ok()
    box.shield(hook_script(box, "ls")).ok()
    assert len(list(box.path("~/.agentjail").glob("audit.db.corrupt-*[0-9]"))) == 1


@contextlib.contextmanager
def small_disk(box):
    state = box.mkdir("~/.agentjail")
    options = f"size=2m,mode=700,uid={box.user.pw_uid}"
    machine.admin("mount", "-t", "tmpfs", "-o", options, "tmpfs", state)
    try:
        yield state
    finally:
        box.ctl("daemon", "stop")
        machine.admin("umount", "--lazy", state)


def fill_disk(box, live):
    """Returns the calls that were still allowed, since the log had room of its own for them."""
    assert box.sh("cat /dev/zero > ~/.agentjail/filler").status != 0
    calls = (f"echo {number}" for number in range(100))
    return list(itertools.takewhile(lambda call: not live.hook_denies(call), calls))


def test_on_a_full_disk_nothing_happens_unrecorded(box, needs_root):
    with small_disk(box) as state:
        live = LiveSandbox(box)
        assert not live.hook_denies("echo before")
        allowed = fill_disk(box, live)
        assert "free space" in box.ctl("status").ok()
        result = box.shield("echo ran")
        assert result.out == "" and "space" in result.err
        assert box.ctl("allow", "port", "5432").status == 1
        (state / "filler").unlink()
        assert not live.hook_denies("echo after")
        assert hook_subjects(box) == ["echo before", *allowed, "echo after"]
        box.ctl("audit", "verify").ok()


def test_on_a_full_disk_the_daemon_comes_back_and_traffic_flows(box, hosts, needs_root):
    hosts.http()
    with small_disk(box) as state:
        box.policy(f"network:\n  allowed_hosts: [{hosts.name('api.example.test')}]\n")
        live, server = LiveSandbox(box), daemon.serving_pid(box)
        allowed = fill_disk(box, live)
        daemon.kill(server)
        assert live.reaches("api.example.test") and not live.reaches("refused.example.test")
        # The new process may have made a little room, by folding the write-ahead log.
        allowed += [] if live.hook_denies("echo during") else ["echo during"]
        daemon.kill(daemon.serving_pid(box))

        (state / "filler").unlink()
        assert not live.hook_denies("echo after")
        assert hook_subjects(box) == [*allowed, "echo after"]
        assert len(box.audit(kind="net", subject="refused.example.test")) == 1
        wait_until(lambda: not box.status()["audit"]["problems"])


def test_on_a_full_disk_no_daemon_starts_and_nothing_runs(box, needs_root):
    with small_disk(box):
        assert box.sh("cat /dev/zero > ~/.agentjail/filler").status != 0
        result = box.shield("echo ran")
        assert result.out == "" and "No space left" in result.err
