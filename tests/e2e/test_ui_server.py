"""The server behind `agentjailctl ui`: who may use it, and what it answers."""

import contextlib
import json
import os
import socket
import sqlite3
from pathlib import Path

import pytest
from support.approvals import finish, next_request, waiting
from support.box import wait_until
from support.network_lab import network_policy, wait_for_row
from support.page import Client, add_rows, new_link

CURL = "curl -sS -m 20 -o /dev/null -w '%{http_code}' "


def listeners():
    table = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    return {line.split()[1] for line in table.splitlines() if line.split()[3] == "0A"}


def test_nothing_listens_until_it_is_asked_for_or_after_it_is_stopped(any_box):
    box = any_box
    before = listeners()
    box.ctl("daemon", "start").ok()
    assert listeners() == before
    page = Client(box)
    assert listeners() - before == {f"0100007F:{page.port:04X}"}
    assert Client(box).port == page.port
    assert "ui --stop" in box.ctl("ui", "--port", page.port + 1).err

    assert json.loads(box.ctl("ui", "--stop", "--json").ok()) == {"stopped": True}
    assert listeners() == before and not box.path("~/.agentjail/ui.html").exists()
    assert json.loads(box.ctl("ui", "--stop", "--json").ok()) == {"stopped": False}
    assert f":{page.port}/" in new_link(box, "--port", page.port)
    assert page.send("GET", "/api/state").status == 401


def test_a_port_in_use_is_named(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = box.ctl("ui", "--port", port)
    assert result.status == 1 and f"127.0.0.1:{port}" in result.err and "--port" in result.err
    assert box.ctl("ui", "--port", "70000").status == 2


def test_a_ticket_buys_one_token_and_neither_is_recorded(box):
    page = Client(box, log_in=False)
    assert page.send("GET", "/api/state").status == 401
    token = page.call("POST", "login")["token"]
    assert page.send("POST", "/api/login").status == 401
    control = box.read("~/.agentjail/control.token").strip()
    for wrong in (None, "Bearer ", f"Bearer {token[:-1]}", f"Bearer {control}", token):
        assert page.send("GET", f"/api/state?token={token}", Authorization=wrong).status == 401
    page.token = token
    assert page.call("GET", "state")["home"] == str(box.home)

    page.call("POST", "leave")
    assert page.send("GET", "/api/state").status == 401
    assert page.call("POST", "login")["token"] != token
    assert page.send("POST", "/api/login").status == 401
    for file in box.path("~/.agentjail").rglob("*"):
        if file.is_file():
            assert token.encode() not in file.read_bytes(), file
            assert page.ticket.encode() not in file.read_bytes() or file.name == "ui.html"


def test_the_browser_gets_a_private_file_and_not_the_link(box):
    browser = box.write("~/a browser", '#!/bin/sh\necho "$@" >~/part && mv ~/part ~/got\n', 0o755)
    link = box.ctl("ui", env={"BROWSER": f"no-such-browser:{browser}"}).ok().split()[-1]
    wait_until(box.path("~/got").exists)
    file = box.path("~/.agentjail/ui.html")
    assert box.read("~/got") == f"{file}\n"
    assert link in file.read_text() and file.stat().st_mode & 0o777 == 0o600
    box.refused("cat ~/.agentjail/ui.html")


def test_other_hosts_and_origins_are_refused(box):
    page = Client(box)
    assert page.send("GET", "/api/state", Origin=None).status == 200
    local = f"localhost:{page.port}"
    assert page.send("GET", "/api/state", Host=local, Origin=f"http://{local}").status == 200
    for host in ("example.test", f"example.test:{page.port}", "127.0.0.1", f"{local}.example.test"):
        for target in ("/", "/api/state"):
            assert page.send("GET", target, Host=host, Origin=None).status == 403
    for origin in ("null", "http://example.test", "http://127.0.0.1:1", page.origin + "0"):
        assert page.send("GET", "/api/state", Origin=origin).status == 403
    assert page.send("POST", "/api/leave", Origin=None).status == 403
    assert page.send("GET", "/api/state", Origin=None, Sec_Fetch_Site="same-site").status == 403

    for target in ("/", "/main.js", "/api/state", "/absent"):
        headers = page.send("GET", target).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
        assert not headers["Access-Control-Allow-Origin"] and not headers["Set-Cookie"]


def test_bad_requests_are_refused_and_idle_connections_keep_nobody_out(box):
    page = Client(box)
    assert page.send("GET", "/api/state", Filler="x" * 100_000).status == 431
    assert page.send("POST", "/api/answer", body=b"x" * 3_000_000).status == 413
    assert page.send("GET", "/../control.token").status == 404
    assert page.send("GET", "/api/answer?id=1&answer=once").status == 404
    assert page.send("POST", "/api/answer?id=1&answer=forget").status == 400
    for query in ("before=x", "before=-1", "since=1e99", "text=" + "a+" * 50):
        assert page.send("GET", f"/api/rows?{query}").status == 400
    assert page.rows(text="'; DROP TABLE events --", kind=b"\xff\0") == []
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", page.port)))
        idle.sendall(b"\x00\xff\r\n\r\n")
        assert idle.recv(100).startswith(b"HTTP/1.1 400")
        assert page.send("GET", "/api/state").status == 200


@pytest.mark.parametrize("setting", ["local", "host_ports", "extra_hosts", "outbound"])
def test_no_policy_lets_a_sandbox_reach_it(box, hosts, setting):
    page = Client(box)
    alias = hosts.name("alias.example.test", "127.0.0.1")
    settings = {
        "local": {"local": True},
        "host_ports": {"host_ports": [page.port]},
        "extra_hosts": {"local": True, "extra_hosts": [alias]},
        "outbound": {"local": True, "outbound": "open"},
    }
    network_policy(box, **settings[setting])
    host = alias if setting in ("extra_hosts", "outbound") else "127.0.0.1"
    refused = box.refused(CURL + f"http://{host}:{page.port}/")
    assert refused.out == "started\n000"
    wait_for_row(box, verdict="deny", rule="network/own-page")
    why = box.ctl("why", "host", f"localhost:{page.port}")
    assert why.status == 1 and "network/own-page" in why.out


def test_permish_with_the_hosts_network_cannot_get_a_token(box):
    page = Client(box)
    bypass = ["agentjail", "bypass", "--reason", "test", "--", "true"]
    asking = box.spawn(["agentjail-shield", "--", *bypass])
    request = next_request(box)
    new_link(box)

    def permish(script):
        return box.run(["permish", "--net", "--read-any", "--", "sh", "-c", script])

    answer = f"'{page.origin}/api/answer?id={request['id']}&answer=once'"
    assert permish(CURL + f"-X POST -H 'Origin: {page.origin}' {answer}").ok() == "401"
    for script in (f"cat {box.home}/.agentjail/ui.html", "agentjailctl ui --json"):
        assert "ticket=" in box.sh(script).ok()
        result = permish(script)
        assert result.status != 0 and "ticket=" not in result.out
    assert waiting(box) == [request]
    page.call("POST", "answer", id=request["id"], answer="once")
    assert finish(asking).status == 0


def test_a_large_log_is_counted_and_searched_exactly(box):
    add_rows(box, 30_000)
    page = Client(box)
    overview = page.overview()
    charts = overview["charts"]
    totals = {name: sum(charts[name]) for name in ("allow", "deny", "input", "output")}
    assert totals == {"allow": 24_000, "deny": 3_000, "input": 300_000, "output": 21_000}
    assert (charts["hostCount"], charts["hosts"][0]["name"]) == (7, "model.example.test")
    made_up = [each for each in overview["sandboxes"] if each["id"] != "outside"]
    assert [(each["calls"], each["refusals"]) for each in made_up] == [(700, 100)] * 30

    first = f"{0:016x}"
    assert sum(page.overview(sandbox=first)["charts"]["deny"]) == 100
    assert len({row["id"] for row in page.rows(sandbox=first)}) == 1000
    assert len(page.rows(verdict="deny", kind="hook,net")) == 3000
    assert [row["subject"] for row in page.rows(text="STEP-3-end bash")] == ["make step-3-end"]
    assert page.rows(text="step_3-end") == page.rows(text="step%end") == []

    # As retention would.
    with contextlib.closing(sqlite3.connect(box.path("~/.agentjail/audit.db"))) as database:
        database.execute("DELETE FROM events WHERE session < ?", (f"{20:016x}",))
        database.commit()
    box.shield("true").ok()
    overview = page.overview()
    assert sum(overview["charts"]["deny"]) == 1000
    assert any(each["launch"] for each in overview["sandboxes"])

    for file in box.path("~/.agentjail").glob("audit.db*"):
        os.unlink(file)
    box.shield("true").ok()
    assert sum(page.overview()["charts"]["deny"]) == 0
