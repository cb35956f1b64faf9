"""The approval queue: bypasses, unlisted hosts, and asks for agents that have none."""

import json
import signal
import subprocess

import pytest
from support.agents import Model, Terminal, set_up
from support.approvals import answer, finish, next_request, waiting
from support.box import bash, is_alive, wait_until
from support.control import hook_script

NOT_RUN = 125


def ask(box, *command, flags=(), reason="it needs the host", **options):
    bypass = ["agentjail", "bypass", "--reason", reason, *flags, "--", *command]
    return box.spawn(["agentjail-shield", "--", *bypass], **options)


def rules(box):
    return [row["rule"].removeprefix("approval/") for row in box.audit(kind="approval")]


def test_a_bypass_runs_once_outside_with_the_launchs_environment(any_box):
    box = any_box
    box.refused("cat ~/.ssh/id_rsa")
    inner = 'cat ~/.ssh/id_rsa -; echo "$API_TOKEN $PLANTED $PWD $(umask)"; echo oops >&2; exit 7'
    script = 'cd sub; PLANTED=1 agentjail bypass --reason "needs the key" -- sh -c "$1"'
    directory = box.mkdir("sub")
    process = box.spawn(["agentjail-shield", "--", *bash(script, inner)], {"API_TOKEN": "kept"})

    request = next_request(box)
    assert request["argv"] == ["sh", "-c", inner]
    assert (request["directory"], request["reason"]) == (str(directory), "needs the key")
    listing = box.ctl("approvals").ok()
    assert all(text in listing for text in (request["id"], inner, str(directory), "needs the key"))
    box.ctl("approve", request["id"]).ok()

    result = finish(process, "typed\n")
    assert (result.status, result.out) == (7, f"{box.canary}\ntyped\nkept  {directory} 0022\n")
    assert result.err.endswith(f"approve {request['id']}\noops\n")
    assert box.ctl("approve", request["id"]).status == 1
    assert rules(box) == ["requested", "once"]


def test_a_shell_line_in_place_of_a_program_is_explained(box):
    for command in (["ls | wc"], ["ls /srv"], ["CI=1", "make"]):
        result = finish(ask(box, *command))
        assert result.status == 127 and "sh -c" in result.err


def test_much_data_passes_both_ways_and_the_daemon_leaves_no_trace(box):
    script = "cat; grep -E '^Sig(Blk|Ign)' /proc/self/status >&2; ls /proc/self/fd >&2"
    process = ask(box, "bash", "-c", script)
    answer(box)
    data = "0123456789abcde\n" * 300_000
    result = finish(process, data)
    assert result.ok() == data
    lines = result.err.splitlines()[1:]
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in lines[:2]] == [0, 0]
    assert lines[2:] == ["0", "1", "2", "3"]  # The last is the listing's own.


def test_signals_reach_the_command_and_its_death_comes_back(box):
    script = "trap 'echo caught; kill -KILL $$' TERM; echo up; while :; do sleep 0.1; done"
    process = ask(box, "bash", "-c", script)
    answer(box)
    assert process.stdout.readline() == "up\n"
    process.terminate()
    result = finish(process)
    assert (result.status, result.out) == (-signal.SIGKILL, "caught\n")


def test_a_command_ends_with_its_caller(box):
    process = ask(box, "sh", "-c", "echo $$; exec sleep 600")
    answer(box)
    pid = int(process.stdout.readline())
    process.kill()
    wait_until(lambda: not is_alive(pid), "the command to end")


@pytest.mark.parametrize("ending", ["rejected", "expired", "withdrawn"])
def test_without_approval_nothing_runs(box, ending):
    process = ask(box, "touch", box.home / "ran", flags=["--timeout=1"] * (ending == "expired"))
    if ending == "rejected":
        answer(box, "reject")
    if ending == "withdrawn":
        next_request(box)
        process.terminate()
    result = finish(process)
    assert ending == "withdrawn" or (result.status == NOT_RUN and ending in result.err)
    wait_until(lambda: rules(box) == ["requested", ending])
    assert not waiting(box) and not box.path("~/ran").exists()


def test_a_sandbox_cannot_answer(box):
    process = ask(box, "true")
    request = next_request(box)
    box.refused("agentjailctl approve $1", request["id"])
    assert finish(process).status == 0 and rules(box) == ["requested", "once"]


def test_the_policy_can_forbid_bypasses_even_after_an_approval(box):
    process = ask(box, "true")
    answer(box, "approve", "--always")
    finish(process).ok()
    box.policy("sandbox: {allow_bypass: false}")
    result = finish(ask(box, "true"))
    assert result.status == NOT_RUN and "sandbox.allow_bypass" in result.err
    assert rules(box) == ["requested", "always", "disabled"]


def test_session_covers_that_sandbox_alone_and_not_permish_in_it(box):
    box.policy("sandbox: {required: true}")
    process = box.start_shield(
        """
        agentjail bypass --reason first -- true
        agentjail bypass --reason second -- cat ~/.ssh/id_rsa </dev/null
        permish -- "$(command -v agentjail)" bypass --reason third -- touch ~/ran || echo $?
        """
    )
    answer(box, "approve", "--session")
    result = finish(process)
    assert result.ok() == f"{box.canary}\n{NOT_RUN}\n" and "permish" in result.err
    assert not box.path("~/ran").exists()
    other = ask(box, "true")
    answer(box, "reject")
    assert finish(other).status == NOT_RUN


@pytest.mark.parametrize(
    "command, changed",
    [
        ("docker compose up -d", "compose.yaml"),
        ("docker compose up -d", "compose.override.yaml"),
        ("docker compose up -d", "api/Dockerfile"),
        ("make deploy", "tools/common.sh"),
        ("tools/deploy.sh", "tools/deploy.sh"),
        ("python3 release.py", "steps.py"),
    ],
)
def test_always_lasts_until_a_dependency_changes(box, command, changed):
    box.write(box.root / "tools/docker", "#!/bin/sh\n", 0o755)
    box.env["PATH"] = f"{box.root}/tools:{box.env['PATH']}"
    box.write("compose.yaml", "services:\n  api:\n    build: ./api\n")
    box.write("api/Dockerfile", "FROM scratch\n")
    box.write("Makefile", "deploy:\n\ttools/deploy.sh\n")
    box.write("tools/deploy.sh", '#!/bin/sh\n. "$(dirname "$0")/common.sh"\n', 0o755)
    box.write("tools/common.sh", "true\n")
    box.write("release.py", "import steps\n")
    box.write("steps.py", "pass\n")
    process = ask(box, *command.split())
    answer(box, "approve", "--always")
    finish(process).ok()

    box.write("README.md", "unrelated\n")
    box.write("api/main.c", "unrelated\n")
    finish(ask(box, *command.split())).ok()

    box.write(changed, "# changed\n", 0o755)
    process = ask(box, *command.split())
    assert any(f"{changed} changed" in warning for warning in answer(box, "reject")["warnings"])
    assert finish(process).status == NOT_RUN


def test_always_is_exact_outlasts_the_daemon_and_can_be_forgotten(box):
    process = ask(box, "echo", "a b")
    request = answer(box, "approve", "--always")
    finish(process).ok()
    assert json.loads(box.read("~/.agentjail/approvals.json"))["version"] == 1
    box.ctl("daemon", "restart").ok()
    assert finish(ask(box, "echo", "a b")).ok() == "a b\n"
    ask(box, "echo", "a", "b")
    answer(box, "reject")

    assert [each["id"] for each in waiting(box, "--remembered")] == [request["id"]]
    box.ctl("approvals", "forget", request["id"]).ok()
    ask(box, "echo", "a b")
    answer(box, "reject")


def test_a_damaged_store_is_reported_and_kept(box):
    box.ctl("status").ok()
    box.write("~/.agentjail/approvals.json", "{ broken")
    process = ask(box, "true")
    result = box.ctl("approve", next_request(box)["id"], "--always")
    assert result.status == 1 and "damaged" in result.err
    answer(box)
    finish(process).ok()
    assert box.read("~/.agentjail/approvals.json") == "{ broken"


def test_a_script_that_changes_while_it_waits_does_not_run(box):
    box.write("deploy.sh", "echo reviewed\n")
    process = ask(box, "sh", "deploy.sh")
    assert next_request(box)["files"] == [str(box.path("deploy.sh"))]
    box.write("deploy.sh", "echo swapped\n")
    answer(box)
    result = finish(process)
    assert (result.status, result.out) == (NOT_RUN, "") and "deploy.sh changed" in result.err


def test_work_may_go_on_in_a_directory_that_the_command_names(box):
    process = box.start_shield("agentjail bypass --reason r -- ls . 2>errors.txt")
    next_request(box)
    box.write("notes.txt", "meanwhile\n")
    answer(box)
    assert "notes.txt" in finish(process).ok()


def test_too_many_dependencies_are_approved_once_but_not_for_always(box):
    box.sh("mkdir data; cd data; touch {1..2001}").ok()
    process = ask(box, "ls", "data")
    result = box.ctl("approve", next_request(box)["id"], "--always")
    assert result.status == 1 and "too many files" in result.err
    answer(box)
    assert len(finish(process).ok().split()) == 2001


def test_a_program_in_the_project_does_not_pose_as_another(box):
    for name in ("git", "local-tool"):
        box.write(f"bin/{name}", "#!/bin/sh\necho planted\n", 0o755)
    box.env["PATH"] = f"{box.project}/bin:{box.env['PATH']}"
    for command in (["git", "--version"], ["sh", "-c", "git --version"]):
        process = ask(box, *command)
        answer(box)
        assert finish(process).ok().startswith("git version")
    process = ask(box, "local-tool")
    assert "can write the program" in answer(box)["warnings"][0]
    assert finish(process).ok() == "planted\n"


def test_control_characters_cannot_disguise_a_request(box):
    words = ["echo", "a\r\x1b[2Kls", "one\ntwo", "one\\ntwo", "\u202egnp.sh", "it's\u00a0"]
    ask(box, *words, reason="fine\n  command  ls\x1b[8m")
    request = next_request(box)
    listing = box.ctl("approvals").ok()
    assert listing.replace("\n", "").isprintable() and listing.count("\n  command") == 1
    assert request["subject"] in listing and request["argv"] == words
    read_back = subprocess.check_output(["bash", "-c", "printf '%s\\0' " + request["subject"]])
    assert read_back.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["--", "true"], 2, "reason"),
        (["--reason", " ", "--", "true"], 2, "reason"),
        (["--reason", "r"], 2, "no command"),
        (["--reason", "r" * 1001, "true"], 2, "1000 bytes"),
        (["--reason", "r", "--timeout", "soon", "true"], 2, "--timeout"),
        (["--reason", "r", "--", "echo", "x" * 70_000], 2, "64 KiB"),
        (["--reason", "r", "--", "no-such-program"], 127, "PATH"),
    ],
)
def test_bad_requests_get_one_line(box, arguments, status, cause):
    result = box.run(["agentjail-shield", "--", "agentjail", "bypass", *arguments])
    assert result.status == status and cause in result.err and result.err.count("\n") == 1


def test_a_sandbox_has_a_limit_of_waiting_requests(box):
    process = box.start_shield(
        """
        for i in {1..16}; do agentjail bypass --reason many -- echo $i & done
        read -r _; agentjail bypass --reason more -- true
        """
    )
    wait_until(lambda: len(waiting(box)) == 16)
    result = finish(process, "\n")
    assert result.status == NOT_RUN and "16 requests" in result.err
    wait_until(lambda: not waiting(box), "the queue to empty")


def test_the_originals_spellings(box):
    process = ask(box, "true")
    request = next_request(box)
    assert request["id"] in box.ctl("grants").ok()
    box.ctl("grant", "deny", request["id"]).ok()
    assert finish(process).status == NOT_RUN
    assert "approval/rejected" in box.ctl("grants", "--log").ok()


@pytest.mark.parametrize("flags", [[], ["--tunnel"], ["--netproxy"]])
def test_an_unlisted_host_waits_for_a_person(box, hosts, flags):
    hosts.http()
    name, blocked = hosts.name("new.example.test"), hosts.name("bad.example.test")
    box.policy(f"network: {{unlisted: ask, blocked_hosts: [{blocked}]}}")
    script = 'for host; do curl -fsS "http://$host/" || echo refused; done'
    process = box.start_shield(script, blocked, name, name, name, name, flags=flags)
    request = answer(box)
    assert (request["kind"], request["subject"]) == ("host", f"{name}:80")
    answer(box, "reject")
    answer(box, "approve", "--session")
    hello = f"hello from {name}\n"
    assert finish(process).ok() == f"refused\n{hello}refused\n{hello}{hello}"
    assert box.audit(kind="net", verdict="allow", rule="network/approved")


def test_an_answer_waits_for_the_agent_to_call_again(box):
    line = hook_script(box, "git push origin main") + " --agent codex; echo status $?; read _"
    box.write("calls.sh", f"{line}\n{line}\n{line}\n")
    argv = ["agentjail-shield", "--", "bash", "calls.sh"]
    with Terminal(box, argv, {"SHELL": "/bin/bash"}) as screen:
        request = next_request(box)
        screen.expect("status 2")
        assert request["id"] in screen.screen().replace("\n", "")
        answer(box)
        screen.press("Enter")
        screen.expect("status 0")
        screen.press("Enter")
        assert next_request(box)["id"] != request["id"]


def test_codex_asks_through_the_queue(box):
    box.sh("git init -q --bare .git/remote; git remote add origin .git/remote").ok()
    with Model(box, ["git push origin main:no", "git push origin main:yes"]) as model:
        setup = set_up(box, "codex", model.url)
        with Terminal(box, ["agentjail", "codex", *setup.options, *setup.headless], setup.env):
            assert "main:no" in answer(box, "reject")["subject"]
            assert answer(box)["kind"] == "tool"
            wait_until(lambda: len(model.results()) == 2, "the second push")
    assert "rejected" in model.results()[0]
    assert box.sh("git ls-remote origin").ok().split()[1:] == ["refs/heads/yes"]
