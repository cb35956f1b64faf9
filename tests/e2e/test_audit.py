"""The audit log, through agentjailctl."""

import contextlib
import csv
import io
import json
import sqlite3

from support.control import FORCE_PUSH, ctl_json, hook_script


def subjects(box, *args):
    return [json.loads(line)["subject"] for line in box.ctl(*args, "--json").ok().splitlines()]


def test_rows_and_filters(box):
    box.shield(f"{hook_script(box, 'ls')}; {hook_script(box, FORCE_PUSH)} || true").ok()
    box.shield(hook_script(box, "pwd")).ok()
    [denied] = box.audit(verdict="deny")
    assert denied.keys() >= {"id", "time", "session", "kind", "verdict", "rule", "subject"}
    hooks = ("audit", "--kind", "hook")
    assert subjects(box, *hooks) == ["ls", FORCE_PUSH, "pwd"]
    assert subjects(box, *hooks, "--session", denied["session"][:6]) == ["ls", FORCE_PUSH]
    assert subjects(box, *hooks, "--since", denied["time"]) == [FORCE_PUSH, "pwd"]
    assert subjects(box, *hooks, "--since", "1h30m", "-n", "1") == ["pwd"]
    assert subjects(box, "audit", "--until", "2001-01-01") == []
    assert subjects(box, "audit", "--rule", "*/no-git-*") == [FORCE_PUSH]
    assert subjects(box, "logs", "--no-follow", "--action", "deny", "--tool", "Bash") == [
        FORCE_PUSH
    ]
    assert denied["reason"] in box.ctl("audit").ok()
    assert ctl_json(box, "audit", "show", denied["id"]) == denied
    summary = ctl_json(box, "audit", "--summary", "--session", denied["session"])
    assert (summary["hook"], summary["deny"]) == (2, 1)


def test_follow_outlasts_a_restart(box):
    box.sh(hook_script(box, "echo 1")).ok()
    follower = box.spawn(["timeout", "60", "agentjailctl", "logs", "--json", "--kind", "hook"])
    assert json.loads(follower.stdout.readline())["subject"] == "echo 1"
    box.sh(hook_script(box, "echo 2")).ok()
    assert json.loads(follower.stdout.readline())["subject"] == "echo 2"
    box.ctl("daemon", "restart").ok()
    box.sh(hook_script(box, "echo 3")).ok()
    assert json.loads(follower.stdout.readline())["subject"] == "echo 3"


def test_recorded_text_stays_text(box):
    command = '=HYPERLINK \x1b[2J\x1b]0;title\x07 \x9b31m \u202e\r\necho "a,b"'
    box.sh(hook_script(box, command))
    for flags in ([], ["-v"], ["--json"], ["--csv"], ["--summary"]):
        assert not set(box.ctl("audit", *flags).ok()) & set("\x1b\x07\x9b\u202e"), flags
    assert len(box.ctl("audit", "--kind", "hook", "--json").ok().splitlines()) == 1
    assert subjects(box, "audit", "--kind", "hook") == [command]
    [row] = csv.DictReader(io.StringIO(box.ctl("audit", "--kind", "hook", "--csv").ok()))
    assert row["subject"].startswith("'=") and row["subject"].endswith('"a,b"')


def test_colour_only_on_a_terminal(box):
    box.sh(hook_script(box, FORCE_PUSH))
    on_terminal = 'script -qec "agentjailctl audit $1" /dev/null'
    assert "\x1b[31mdeny" in box.sh(on_terminal, "").ok()
    assert "\x1b" not in box.sh(on_terminal, "--no-color").ok()


def test_a_secret_is_nowhere_in_the_state_directory(box):
    token = "ghp_" + "Zq7" * 12
    box.shield(hook_script(box, f"echo {token}")).ok()
    assert subjects(box, "audit", "--kind", "hook") == ["echo [redacted:github-token]"]
    for file in box.path("~/.agentjail").glob("audit.db*"):
        assert token.encode() not in file.read_bytes()


def test_verify_names_an_edited_row(box):
    box.sh(hook_script(box, FORCE_PUSH))
    box.sh(hook_script(box, "ls")).ok()
    [denied] = box.audit(verdict="deny")
    box.ctl("audit", "verify").ok()
    box.ctl("daemon", "stop").ok()
    with contextlib.closing(sqlite3.connect(box.path("~/.agentjail/audit.db"))) as database:
        database.executescript("UPDATE events SET verdict = 'allow'")
    result = box.ctl("audit", "verify")
    assert result.status == 1 and f"row {denied['id']} was edited" in result.out


def test_a_corrupt_log_is_set_aside_and_work_goes_on(box):
    box.ctl("daemon", "start").ok()
    box.ctl("daemon", "stop").ok()
    box.write("~/.agentjail/audit.db", "not a database " * 500)
    box.shield(hook_script(box, "ls")).ok()
    [aside] = box.path("~/.agentjail").glob("audit.db.corrupt-*[0-9]")
    assert aside.read_text() == "not a database " * 500
    assert aside.name in box.ctl("status").ok()
    assert subjects(box, "audit", "--kind", "hook") == ["ls"]
    verdict = box.ctl("audit", "verify")
    assert verdict.status == 1 and aside.name in verdict.out
    aside.unlink()
    box.ctl("audit", "verify").ok()


def test_a_filter_that_can_match_nothing_is_pointed_out(box):
    assert "named nosuch" in box.ctl("audit", "--session", "nosuch").err
    assert box.ctl("audit", "--since", "2026-02-31").status == 2
    box.ctl("audit", "--since", "2024-02-29").ok()
