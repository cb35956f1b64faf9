"""Where the kernel lacks something, the launch says so or refuses."""

from pathlib import Path

import pytest
from support.agents import stand_in
from support.box import bash
from support.terminal import Terminal

READ_KEY = bash("echo ran; cat ~/.ssh/id_rsa")
NOTHING = "landlock,namespaces"
ANYWAY = {"AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED": "1"}


@pytest.fixture
def without(box):
    box.ctl("daemon", "start").ok()
    source = Path(__file__).with_name("support") / "lesser_kernel.py"
    wrapper = box.write(box.root / source.name, source.read_text())
    return lambda features, *argv, **options: box.run(
        ["python3", wrapper, features, *argv], **options
    )


@pytest.mark.parametrize("launcher", ["agentjail-shield --", "permish --write --"])
def test_without_landlock_mounts_still_confine(box, without, launcher):
    outside = box.spawn(["sleep", "60"])
    script = """
        touch new
        for action in 'cat .ssh/id_rsa' 'touch new' 'touch project/.git/hooks/new' "kill -0 $1"; do
          if (cd; $action); then echo "$action"; fi
        done
    """
    result = without("landlock", *launcher.split(), *bash(script, outside.pid))
    assert result.ok() == "" and "no Landlock" in result.err
    assert box.audit(kind="launch")[0]["details"]["tier"] == "mounts"
    assert box.sh(script, outside.pid).ok().count("\n") == 5


def test_a_set_up_error_refuses_unless_accepted(box, without):
    refused = without("mounts", "agentjail-shield", "--", *READ_KEY)
    assert (refused.status, refused.out) == (1, "") and "nothing ran" in refused.err
    accepted = without("mounts", "agentjail-shield", "--", *READ_KEY, env=ANYWAY)
    assert box.canary in accepted.ok() and "NOT SANDBOXED" in accepted.err


def test_accepting_no_sandbox_changes_nothing_where_it_works(box):
    box.refused("cat ~/.ssh/id_rsa", env=ANYWAY)


@pytest.mark.parametrize(
    "launcher",
    ["agentjail-shield --", "agentjail run --", "agentjail run --detach --", "agentjail claude"],
)
def test_with_nothing_to_confine_a_script_is_refused(box, without, launcher):
    stand_in(box, "claude", "touch ran")
    result = without(NOTHING, *launcher.split(), "touch", "ran", input="y\n")
    assert (result.status, result.out) == (1, "") and not box.path("ran").exists()
    assert result.err.count("\n") == 1
    for words in ("no Landlock", "--no-sandbox", "AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED=1"):
        assert words in result.err
    assert box.audit(kind="launch", verdict="deny")


def test_with_nothing_to_confine_a_shim_is_refused(box, without):
    stand_in(box, "claude", "touch ran")
    box.ctl("install", "--shims").ok()
    shim = next(box.path("~/.agentjail").glob("*/claude"))
    assert without(NOTHING, shim).status == 1 and not box.path("ran").exists()
    without(NOTHING, shim, env=ANYWAY).ok()
    assert box.path("ran").exists()


def test_with_nothing_to_confine_each_consent_counts(box, without):
    def runs(*flags, **options):
        result = without(NOTHING, "agentjail-shield", *flags, "--", *READ_KEY, **options)
        return box.canary in result.out and "NOT SANDBOXED" in result.err

    assert runs("--no-sandbox") and runs(env=ANYWAY)
    assert not runs(env={"AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED": "0"})
    assert "--no-sandbox" in without(NOTHING, "agentjail-shield", "--profile-print").err
    assert "only the hook" in without(NOTHING, "agentjailctl", "why", "read", "README.md").err
    box.policy("sandbox: {enabled: false}")
    assert runs()


@pytest.mark.parametrize("answer", ["y\n", " Yes \n", "\n", "yellow\n", "\x04"])
def test_with_nothing_to_confine_a_terminal_is_asked(box, without, answer):
    command = bash("touch ran; read -r line; echo got $line")
    wrapper = ["python3", box.root / "lesser_kernel.py", NOTHING]
    with Terminal(box, [*wrapper, "agentjail", "run", "--", *command]) as terminal:
        assert "no Landlock" in terminal.expect("[y/N]") and not box.path("ran").exists()
        terminal.send(answer + "typed ahead\n")
        agreed = answer.strip().lower() in ("y", "yes")
        if agreed:
            assert "NOT SANDBOXED" in terminal.expect("got typed ahead")
        assert (terminal.process.wait(30) == 0) == agreed == box.path("ran").exists()


@pytest.mark.parametrize("features", [NOTHING, "mounts"])
def test_required_and_permish_fail_closed(box, without, features):
    result = without(features, "permish", "--", *READ_KEY, env=ANYWAY)
    assert result.status in (1, 127) and result.out == ""
    box.policy("sandbox:\n  required: true\n")
    result = without(features, "agentjail-shield", "--", *READ_KEY, env=ANYWAY)
    assert (result.status, result.out) == (1, "")
    assert box.run(["permish", "--full", "echo", "ran"]).out == ""


def test_a_caller_that_sees_other_files_is_refused(box):
    box.ctl("daemon", "start").ok()
    script = "mount -t tmpfs none ~/project; cd ~/project; agentjail-shield -- echo ran"
    result = box.run(["unshare", "-cm", "--keep-caps", *bash(script)])
    assert (result.status, result.out) == (1, "") and "its own HOME" in result.err
