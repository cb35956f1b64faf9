"""The page of `agentjailctl ui`, in Chromium."""

import json
import shutil

import pytest
from support import mock_model
from support.agents import run_agent, wait_for_exit
from support.approvals import finish, next_request
from support.box import wait_until
from support.browser import Browser, TalkativeModel
from support.page import add_rows, new_link

Keys = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium").Keys

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
TURNS = """return [...document.querySelectorAll(".turn")].map((turn) => ({
    reply: turn.querySelector(".reply p")?.textContent,
    calls: [...turn.querySelectorAll(".call")].map((call) => ({
        link: call.dataset.link,
        command: call.querySelector(".subject").textContent,
        verdict: call.querySelector(".badge").textContent,
        why: call.querySelector(".why")?.textContent ?? "",
        effects: [...call.querySelectorAll(".effects .head")].map((head) =>
            [...head.children].map((part) => part.textContent).join(" ")),
    })),
}))"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver; scripts/test installs them")
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium, box):
    yield chromium
    chromium.open("about:blank")


def hook(box, command):
    """One tool call, judged in a sandbox of its own."""
    payload = {
        "hook_event_name": "PreToolUse",
        "cwd": str(box.project),
        "tool_name": "Bash",
        "tool_input": {"command": command},
    }
    box.shield("agentjail-hook || true", input=json.dumps(payload)).ok()


def test_the_timeline_of_claude_code_links_replies_calls_and_effects(box, hosts, page, monkeypatch):
    hosts.http()
    listed, unlisted = hosts.name("listed.example.test"), hosts.name("unlisted.example.test")
    box.policy(f"network:\n  extra_hosts: [{listed}]\n")
    box.write("peek.sh", "cat ~/.ssh/id_rsa\n")
    key = "ghp_" + "a1B2" * 9
    steps = {
        f"First the listed host, with {key} in mind.": f"curl -sS http://{listed}/",
        f"Now the other. {MARKUP}": f"curl -sS http://{unlisted}/",
        "Then a script.": "sh peek.sh",
        "And a push.": "git push --force origin main",
    }
    monkeypatch.setitem(mock_model.APIS, "/messages", TalkativeModel(list(steps)))
    run_agent(box, "claude", list(steps.values()))
    wait_for_exit(box)

    page.open(new_link(box))
    page.wait_for(".timeline", "Exit")
    *turns, last = page.run(TURNS)
    assert last == {"reply": "done", "calls": []}
    assert [turn["reply"] for turn in turns[1:]] == list(steps)[1:]
    assert turns[0]["reply"].startswith("First the listed") and key not in turns[0]["reply"]
    calls = [call for turn in turns for call in turn["calls"]]
    assert [(call["link"], call["command"]) for call in calls] == [
        ("id", command) for command in steps.values()
    ]
    assert [(call["verdict"], call["effects"]) for call in calls] == [
        ("Allowed", [f"Network {listed}:80 Allowed"]),
        ("Allowed", [f"Network {unlisted} Refused"]),
        ("Allowed", ["File ~/.ssh/id_rsa Refused"]),
        ("Refused", []),
    ]
    assert f"agentjailctl allow host {unlisted}" in calls[1]["why"]
    assert "command_policy/no-git-push-force" in calls[3]["why"]

    assert page.wait_for("[aria-label=Verdicts] [data-key=refused] b") == "3"
    tokens = sum(row["details"].get("input_tokens", 0) for row in box.audit(kind="provider"))
    assert page.wait_for("[aria-label=Tokens] [data-key=input] b") == str(tokens) != "0"
    assert {listed, unlisted} <= set(page.texts(".hosts a"))

    page.click(".reply")
    page.click("#inspector details:last-child summary")
    page.wait_for("#inspector details pre", "call_mock_0")
    assert page.errors() == []


def test_calls_are_linked_by_id_whatever_the_order_of_the_rows(box, page):
    page.open(new_link(box))
    rows = [
        ("hook", "early", {"call_id": "a"}),  # Its reply still streams.
        ("provider", "first", {"call_ids": "a b", "tools": "sh", "elapsed_ms": 1500}),
        ("provider", "helper", {"call_ids": "c", "tools": "sh"}),
        ("hook", "late", {"call_id": "b"}),
        ("net", "one.test", {}),
        ("hook", "helped", {"call_id": "c"}),
        ("file", "/denied", {"call_id": "b", "explained": "late"}),
        ("hook", "unknown", {"call_id": "z"}),
        ("provider", "nameless", {"tools": "sh"}),
        ("net", "between.test", {}),
        ("hook", "next", {}),
    ]
    script = """const rows = arguments[0].map(([kind, subject, details], id) =>
        ({id, time: id * 1e6, kind, subject, details, verdict: "allow", rule: ""}));
    return import("./link.js").then(({linkRows}) => linkRows(rows).map(({row, calls}) =>
        [row.subject, ...calls.map((call) =>
            [call.row.subject, call.link, ...call.effects.map((e) => e.subject)].join(" "))]))"""
    assert page.run(script, rows) == [
        ["first", "early id", "late id one.test /denied"],
        ["helper", "helped id"],
        ["unknown", "unknown none"],
        ["nameless", "next order"],
        ["between.test"],
    ]


def test_recorded_text_stays_text(box, page):
    hostile = f"{MARKUP} \x1b[2J \u202egpj.exe\u200b"
    box.cwd = box.mkdir(f"~/{hostile.replace('/', '')}")
    hook(box, f"echo '{hostile}'")
    bypass = ["agentjail", "bypass", "--reason", hostile, "--", "echo", hostile]
    box.spawn(["agentjail-shield", "--", *bypass])
    next_request(box)

    page.open(new_link(box))
    page.wait_for(".request", MARKUP)
    page.click("#sandboxes [data-key=all]")
    shown = page.wait_for(".event [data-kind=hook] .subject")
    assert shown == f"echo '{MARKUP} U+001B[2J U+202Egpj.exeU+200B'"
    page.click(".event [data-kind=hook] .opener")
    page.wait_for("#inspector", MARKUP)
    whole = page.run("return document.documentElement.outerHTML")
    assert not set("\x1b\u202e\u200b") & set(whole)
    assert page.run("return document.querySelectorAll('[onerror], body script').length") == 0
    assert page.errors() == []
    # Nor could a slip in the page's own code make markup of it.
    slip = "try { document.body.innerHTML = '<b>x</b>' } catch (error) { return error.name }"
    assert page.run(slip) == "TypeError"


def test_requests_are_answered_by_keyboard(box, page):
    page.open(new_link(box))
    for tabs, label, status in [(2, "Reject", 125), (3, "Approve once", 0)]:
        bypass = ["agentjail", "bypass", "--reason", "needs the key", "--", "cat", "../.ssh/id_rsa"]
        asking = box.spawn(["agentjail-shield", "--", *bypass])
        assert "cat ../.ssh/id_rsa" in page.wait_for(".request", "needs the key")
        assert page.driver.title == "(1) agentjail"
        page.wait_for("#sandboxes a:has(.live)", "bypass")
        page.wait_for("[data-answer=once][aria-disabled=false]")
        page.press("a", Keys.TAB * tabs)
        assert page.focused() == label
        page.press(Keys.ENTER)
        result = finish(asking)
        assert (result.status, box.canary in result.out) == (status, status == 0)
        wait_until(lambda: not page.texts(".request"))
    assert page.errors() == []


def test_search_filters_and_themes_work_by_keyboard(box, page):
    add_rows(box, 12_000)
    page.open(new_link(box))
    page.wait_for(".timeline", "step-11996-end")
    page.press("[")
    page.wait_for("h1", "All activity")
    page.press("/", "step-506-end", Keys.ENTER)
    wait_until(lambda: page.texts(".event .subject") == ["make step-506-end"])
    page.press("j", Keys.ENTER)
    page.wait_for("#inspector[open]", "call-506")
    page.click("#inspector a")
    assert "step-506-end" in page.wait_for(".sought:focus")
    page.press("n")
    assert "step-516-end" in page.focused()
    page.press("p", "k")
    assert "host28.example" in page.focused()

    page.press("2")
    page.click(".segments [data-key=Refused]")
    wait_until(lambda: page.texts(".event .badge") == ["Refused"] * 100)
    page.click("#sandboxes [data-key=all]")
    hook(box, "echo arrives while the page is open")
    page.wait_for(".event", "arrives while the page is open")

    background = "return getComputedStyle(document.body).backgroundColor"
    light = page.run(background)
    page.press("t")
    assert page.run(background) != light
    assert page.errors() == []


def test_a_sessions_changes_are_shown_as_text(box, page):
    script = """
        echo "$1" >> README.md; git commit -qam "$1"; touch "${1//\\//}"
        mkdir -p deep/.vscode; echo {} > deep/.vscode/tasks.json
    """
    box.shield(script, MARKUP, flags=["--session", "try"]).ok()
    page.open(new_link(box))
    page.click("#sandboxes [data-key=session-try]")
    assert "3 files changed" in page.wait_for(".changes h2", "1 commit")
    assert MARKUP in page.wait_for(".commit") and MARKUP in page.wait_for(".line.added")
    assert "tasks.json" in page.wait_for(".file summary", "withheld")
    assert page.run("return document.querySelectorAll('[onerror], body script').length") == 0
    assert page.errors() == []


def test_a_link_works_once_and_a_reload_keeps_access(box, page):
    link = new_link(box)
    page.open(box.path("~/.agentjail/ui.html").as_uri())
    page.wait_for("#heading h1", "All activity")
    assert "ticket" not in page.driver.current_url
    assert page.run("return sessionStorage.length + localStorage.length + document.cookie") == "0"
    page.driver.refresh()
    page.wait_for("#heading h1", "All activity")

    page.open(link)
    page.wait_for("#locked:not([hidden])", "was used")
    page.driver.get(new_link(box))
    page.wait_for("#heading h1", "All activity")
    box.ctl("ui", "--stop").ok()
    page.wait_for("#locked:not([hidden])", "no longer serves")
