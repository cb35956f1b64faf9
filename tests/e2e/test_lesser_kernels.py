"""Where the kernel lacks something, the launch says so or refuses."""

from pathlib import Path

import pytest
from support.box import bash

READ_KEY = bash("echo ran; cat ~/.ssh/id_rsa")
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


def test_with_nothing_to_confine_it_warns_loudly(box, without):
    result = without("landlock,namespaces", "agentjail-shield", "--", *READ_KEY)
    assert box.canary in result.ok() and "NOT SANDBOXED" in result.err


@pytest.mark.parametrize("features", ["landlock,namespaces", "mounts"])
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
