"""What a sandbox can take from the daemon through its own agent socket."""

import textwrap
import time

import pytest
from support import daemon
from support.box import python, wait_until
from support.control import FORCE_PUSH, LiveSandbox, hook_script

OK, INVALID, EXHAUSTED, UNIMPLEMENTED = "0", "3", "8", "12"


def inside(box, script):
    daemon.copy_client(box)
    program = python("from agent_socket import *\n" + textwrap.dedent(script))
    return box.run(["agentjail-shield", "--", *program]).ok().split()


def test_bad_requests_are_refused_and_the_next_is_answered(box):
    script = """
        good = shell_call("ls")
        for body in (
            framed(b"", declared=(16 << 20) + 1),  # Refused though it never ends.
            framed(good, declared=3),
            b"\\1" + framed(good)[1:],
        ):
            print(send(PREFACE + request(body, end=False)))
        for body in (
            framed(good, declared=999),
            b"",
            framed(b"\\xff" * 9),
            framed(field(1, field(5, b"\\xff"))),
            framed(field(1, field(6, b"") * 250_000)),
        ):
            print(send(PREFACE + request(body)))
        print(send(PREFACE + request(framed(good), method="Later")))
        print(send(b"GET / HTTP/1.1\\r\\nHost: agentjail\\r\\n\\r\\n"))
        print(send(PREFACE + request(framed(good))))
    """
    expected = [EXHAUSTED, *[INVALID] * 6, EXHAUSTED, UNIMPLEMENTED, "None", OK]
    assert inside(box, script) == expected
    assert [row["subject"] for row in box.audit(kind="hook")] == ["ls"]
    assert len(box.read("~/.agentjail/daemon.log").splitlines()) == 1


def test_unfinished_requests_hold_bounded_memory_and_give_it_back(box):
    script = """
        begun = request(framed(b"", declared=16 << 20), end=False)
        with connect() as holder:
            holder.sendall(PREFACE + begun + request(framed(b"", declared=16 << 20), 3, end=False))
            holder.sendall(request(framed(shell_call("ls")), 5))
            print(read_status(holder))
        while (status := send(PREFACE + request(framed(shell_call("ls"))))) == 8:
            pass
        print(status)
    """
    assert inside(box, script) == [EXHAUSTED, OK]


def test_a_hook_gets_past_idle_connections(box):
    script = f"""
        import subprocess
        held = [connect() for _ in range(100)]
        print(subprocess.run({hook_script(box, "ls")!r}, shell=True).returncode)
    """
    assert inside(box, script) == ["0"]


def test_a_call_larger_than_the_window_is_judged(box):
    box.write("call", hook_script(box, f"echo {'x' * 1_500_000}; {FORCE_PUSH}"))
    result = box.shield("bash call")
    assert "could not judge" not in result.err and "agentjail (" in result.out


@pytest.mark.parametrize("name", ["calls", "idle connections", "oversized"])
def test_a_flood_takes_only_its_share(box, name):
    neighbour = LiveSandbox(box)
    assert not neighbour.hook_denies("ls")
    pid = daemon.serving_pid(box)
    before = daemon.usage(pid)
    began, cpu = time.monotonic(), daemon.cpu_seconds(pid)
    flood = daemon.start_flood(box, name)
    wait_until(lambda: daemon.usage(pid)["threads"] > before["threads"] + 20, "the flood")
    if name != "idle connections":
        wait_until(lambda: daemon.cpu_seconds(pid) - cpu > 1.6, "the burst to be spent", 90)
        # A second of burst and a quarter of a core, and some for the launch.
        assert daemon.cpu_seconds(pid) - cpu < 1.4 + 0.3 * (time.monotonic() - began)

    during = daemon.usage(pid)
    assert during["threads"] <= before["threads"] + 32 + 8
    assert during["descriptors"] <= before["descriptors"] + 32 + 64
    assert not neighbour.hook_denies("ls") and neighbour.hook_denies(FORCE_PUSH)
    assert int(flood.communicate()[0]) > 0
    wait_until(lambda: daemon.usage(pid)["threads"] <= before["threads"] + 8, "threads to end")
    wait_until(lambda: daemon.usage(pid)["descriptors"] <= before["descriptors"] + 4, "the same")
    assert daemon.serving_pid(box) == pid
