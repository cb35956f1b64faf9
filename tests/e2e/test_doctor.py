"""agentjailctl doctor's proof of each guarantee, and its checks of what is installed."""

import json
import os
import signal
from pathlib import Path

from support.box import wait_until
from support.control import ctl_json


def lost(report):
    return {each["name"]: each for each in report["guarantees"] if each["holds"] is False}


def checks(report, name):
    return [(each["state"], each["detail"]) for each in report["checks"] if each["name"] == name]


def trial_homes(box):
    return list(box.path("~/.agentjail").glob("doctor-*"))


def doctor_without(box, features):
    source = Path(__file__).with_name("support") / "lesser_kernel.py"
    wrapper = box.write(box.root / source.name, source.read_text())
    result = box.run(["python3", wrapper, features, "agentjailctl", "doctor", "--json"])
    report = json.loads(result.out)
    assert result.status == (0 if report["ok"] else 1)
    return report


def test_the_full_tier_keeps_every_guarantee(any_box):
    key = any_box.path("~/.ssh/id_rsa")
    os.utime(key, (1, 1))
    report = ctl_json(any_box, "doctor")
    assert report["ok"] and report["tier"] == "full", report
    assert set(lost(report)) == (set() if report["landlock_abi"] >= 9 else {"new-sockets"})
    assert all("Linux 7.1" in each["remedy"] for each in lost(report).values())
    # Some kernels refuse pushed keystrokes to everyone.
    untried = {each["name"] for each in report["guarantees"] if each["holds"] is None}
    assert untried <= {"terminal"}
    assert sum(len(each["stopped"]) for each in report["guarantees"]) >= 23
    assert key.stat().st_atime == 1 and trial_homes(any_box) == []
    assert [row["subject"] for row in any_box.audit(kind="launch")] == ["true"]


def test_with_nothing_to_confine_every_action_is_seen_to_work(box):
    report = doctor_without(box, "landlock,namespaces")
    assert report["tier"] == "none" and not report["ok"]
    kept = {each["name"] for each in report["guarantees"] if each["holds"]}
    assert kept == {"hook", "variables"}
    assert "read ~/.ssh" in lost(report)["secrets"]["detail"]
    assert all("user namespace" in each["remedy"] for each in lost(report).values())


def test_the_mounts_tier_loses_only_new_sockets(box):
    report = doctor_without(box, "landlock")
    assert report["ok"] and report["tier"] == "mounts", report
    kept = {each["name"] for each in report["guarantees"] if each["holds"]}
    assert kept >= {"secrets", "variables", "home", "tcp", "udp", "sockets", "processes", "hook"}
    [(name, loss)] = lost(report).items()
    assert (name, loss["state"]) == ("new-sockets", "warn") and "file.deny" in loss["remedy"]


def test_what_the_policy_gives_up_is_named_with_its_line(box):
    box.policy("file:\n  read_only: [~/.ssh]\nnetwork:\n  local: true\nenforcement: monitor\n")
    report = ctl_json(box, "doctor")
    assert report["ok"] and set(lost(report)) - {"new-sockets"} == {"secrets", "tcp", "hook"}
    assert "policy.yaml:2" in lost(report)["secrets"]["remedy"]
    assert "policy.yaml:4" in lost(report)["tcp"]["remedy"]


def test_a_sandbox_that_is_off_guarantees_nothing(box):
    box.ctl("sandbox", "disable").ok()
    text = box.ctl("doctor").ok()
    assert "secrets      does not hold: the sandbox is off" in text
    assert "terminal: run: agentjailctl sandbox enable" in text


def test_hook_wiring(box):
    box.ctl("install", "claude", "cursor", "gemini").ok()
    box.mkdir("~/.codex")
    gone = box.read("~/.gemini/settings.json").replace(str(box.programs), "/gone")
    box.write("~/.gemini/settings.json", gone)
    box.write("~/.copilot/hooks/agentjail.json", '{"agentjail-hook": ')
    settings = json.loads(box.read("~/.claude/settings.json"))
    box.write("~/.claude/settings.json", json.dumps(settings | {"disableAllHooks": True}))
    report = ctl_json(box, "doctor")
    claude, copilot, cursor, gemini, unwired = checks(report, "hook")
    assert claude[0] == "warn" and "remove disableAllHooks" in claude[1]
    assert copilot[0] == "warn" and "agentjail.json" in copilot[1]
    assert cursor[0] == "ok" and unwired[1].endswith("agentjailctl install codex")
    assert gemini[0] == "fail" and gemini[1].endswith("agentjailctl install gemini")
    assert not report["ok"]


def test_an_interrupt_leaves_nothing(box):
    box.mkdir("~/.agentjail")
    doctor = box.spawn(["agentjailctl", "doctor"])
    wait_until(lambda: trial_homes(box) or doctor.poll() is not None, "the fixtures")
    os.killpg(doctor.pid, signal.SIGINT)
    doctor.wait()
    assert trial_homes(box) == []


def test_without_a_home_it_says_so(box):
    result = box.run(["env", "-u", "HOME", "agentjailctl", "doctor"])
    assert result.status == 1 and "HOME is not set" in result.out
