"""What the audit log keeps: under its limits, under a wrong clock, and from earlier versions."""

import gzip
import hashlib
import json
import os
import random
from contextlib import contextmanager

import pytest
from support import machine
from support.box import python, wait_until
from support.control import FORCE_PUSH, ctl_json, hook_script
from support.page import Client

DATABASE = "~/.agentjail/audit.db"
DAY = 86400
SAMPLES = machine.REPOSITORY / "tests/e2e/fixtures"
ECHO = """
    import http.server
    class Echo(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))[-20:]
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)
    server = http.server.HTTPServer(("127.0.0.1", 0), Echo)
    print(server.server_port)
    server.serve_forever()
"""


def words(seed, count):
    return " ".join(map(str, random.Random(seed).choices(range(10**6), k=count)))


def call_model(box, requests):
    """Posts each in Claude Code's place, and returns once all are recorded."""
    before = len(box.audit(kind="provider"))
    port = int(box.spawn(python(ECHO)).stdout.readline())
    for number, request in enumerate(requests):
        box.write(f"requests/{number:03}", request)
    script = 'for f in requests/*; do curl -fsS --data-binary @$f "$ANTHROPIC_BASE_URL/m"; done'
    program = box.write("~/bin/claude", f"#!/bin/sh\n{script}\n", 0o755)
    box.run(
        ["agentjail", "run", "--", program], env={"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}"}
    ).ok()
    wait_until(lambda: len(box.audit(kind="provider")) == before + len(requests), "the rows")


def with_bodies(box):
    lines = box.ctl("audit", "--json", "--bodies").ok().splitlines()
    return [json.loads(line) for line in lines]


def test_a_conversation_is_stored_once_and_read_back_whole_everywhere(box):
    tools = words("tools", 10000)
    requests = [f"{turn} é {words('talk', 100 * turn)} {tools} end {turn}" for turn in range(20)]
    call_model(box, requests)
    rows = [row for row in with_bodies(box) if row["kind"] == "provider"]
    assert [row["request_body"] for row in rows] == requests
    assert ctl_json(box, "audit", "show", rows[7]["id"]) == rows[7]
    shown = Client(box).call("GET", "bodies", id=rows[7]["id"])
    assert shown == {"request": requests[7], "response": requests[7][-20:]}
    box.ctl("audit", "verify").ok()
    box.ctl("daemon", "stop").ok()
    one_by_one = sum(len(gzip.compress(request.encode(), 1)) for request in requests)
    assert box.path(DATABASE).stat().st_size < one_by_one / 2


def test_model_calls_do_not_push_a_refusal_out(box):
    box.sh(hook_script(box, FORCE_PUSH))
    requests = [words(turn, 60000) for turn in range(8)]
    call_model(box, requests)
    box.policy("audit: {max_megabytes: 1}\n")
    box.ctl("daemon", "restart").ok()
    wait_until(lambda: not box.audit(kind="provider")[1]["has_bodies"], "retention")
    assert [row["subject"] for row in box.audit(verdict="deny")] == [FORCE_PUSH]
    first, *_, last = [row for row in with_bodies(box) if row["kind"] == "provider"]
    assert "request_body" not in first and last["request_body"] == requests[-1]
    assert "bodies=pruned by retention" in box.ctl("audit", "show", first["id"]).ok()
    assert "retention" in Client(box).call("GET", "bodies", id=first["id"])["request"]
    assert ctl_json(box, "audit", "verify").items() >= {"ok": True, "pruned": 0}.items()


def last_review(box):
    """The uptime at which retention last ran."""
    script = """
        import sqlite3, sys
        database = sqlite3.connect(sys.argv[1])
        print(database.execute("SELECT max(uptime) FROM ages").fetchone()[0] or 0)
    """
    return int(box.run(python(script, box.path(DATABASE))).ok())


@contextmanager
def daemon_on(box, day, uptime_days=0):
    """A daemon that has looked at the log's age, with the date and the uptime moved on."""
    before = last_review(box) if box.path(DATABASE).exists() else 0
    argv = ["faketime", "-m", "--exclude-monotonic", "-f", f"{day:+}d", "agentjail-daemon"]
    if uptime_days:
        argv[:0] = ["unshare", "-cT", "--fork", f"--boottime={uptime_days * DAY}"]
    # faketime must load first, which ASan wants for itself.
    process = box.spawn(argv, env={"ASAN_OPTIONS": "verify_asan_link_order=0"})
    wait_until(lambda: box.ctl("daemon", "status").status == 0, "the daemon")
    wait_until(lambda: last_review(box) > before, "retention")
    yield
    box.ctl("daemon", "stop").ok()
    process.wait(90)


def test_a_wrong_clock_prunes_nothing_and_time_that_has_passed_does(box):
    days = [-9000, 0, 4000, 0, -40, 40]
    for day in days:
        with daemon_on(box, day):
            box.sh(hook_script(box, f"echo {day}")).ok()
    with daemon_on(box, 0):
        rows = box.audit(kind="hook")
        assert [row["subject"] for row in rows] == [f"echo {day}" for day in days]
        assert int(rows[2]["time"][:4]) - int(rows[0]["time"][:4]) > 30
    if not os.path.exists("/proc/self/ns/time"):
        pytest.skip("the rest needs time namespaces, which this kernel lacks")
    with daemon_on(box, 29, uptime_days=29):
        box.sh(hook_script(box, "echo late")).ok()
        assert len(box.audit(kind="hook")) == len(days) + 1
    with daemon_on(box, 31, uptime_days=31):
        wait_until(lambda: len(box.audit(kind="hook")) == 1, "retention")
        box.ctl("audit", "verify").ok()


@pytest.mark.parametrize("version", [2, 3])
def test_a_log_of_each_version_gives_what_it_gave(box, version):
    box.mkdir("~/.agentjail").chmod(0o700)
    box.write(DATABASE, gzip.decompress((SAMPLES / f"audit-v{version}.db.gz").read_bytes()), 0o600)
    expected = json.loads((SAMPLES / f"audit-v{version}.json").read_text())
    assert ctl_json(box, "audit", "verify") == expected["verify"]
    printed = box.ctl("audit", "--json", "--bodies").ok()
    assert hashlib.sha256(printed.encode()).hexdigest() == expected["sha256_of_rows"]
    call_model(box, ["new"])
    assert box.ctl("audit", "--json", "--bodies").ok().startswith(printed)
    box.ctl("audit", "verify").ok()
