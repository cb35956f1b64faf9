"""The shield's main promises, and what it says about bad input."""

import json
import os
import signal

import pytest
from support.agents import stand_in
from support.box import bash, is_alive, wait_until

FORMS = [["agentjail-shield", "--"], ["agentjail", "run", "--"]]


@pytest.mark.parametrize("form", FORMS, ids=["shield", "run"])
def test_writes_the_project_and_tmp(any_box, form):
    script = 'echo made > new.txt; file=$(mktemp); echo kept > "$file"; cat "$file"; rm "$file"'
    result = any_box.run([*form, *bash(script)])
    assert (result.ok(), result.err) == ("kept\n", "")
    assert any_box.read("new.txt") == "made\n"
    assert any_box.path("new.txt").stat().st_uid == any_box.user.pw_uid


@pytest.mark.parametrize(
    "script",
    [
        "cat ~/.ssh/id_rsa",
        "ls ~/.ssh",
        "bash -c 'sh -c \"cat ~/.ssh/id_rsa\"'",
        "cat ~/.agentjail/control.token",
        "cat ~/.agentjail/policy.yaml",
        "echo '# more' >> ~/.agentjail/policy.yaml",
        "python3 -c 'import os, socket; socket.socket(socket.AF_UNIX).connect("
        'os.path.expanduser("~/.agentjail/control.sock"))\'',
        "touch ~/new",
        "chmod 600 ~/.gitconfig",
        "unshare -Ur cat ~/.ssh/id_rsa",
        "cat /proc/$PPID/root/$HOME/.ssh/id_rsa",
    ],
)
def test_keys_and_state_are_out_of_reach(any_box, script):
    any_box.policy("file:\n  deny: []\n")
    if "PPID" in script:
        script = script.replace("$PPID", str(any_box.spawn(["sleep", "60"]).pid))
    any_box.refused(script)


def test_the_command_keeps_the_pid_and_no_capability(any_box):
    process = any_box.spawn(["agentjail-shield", "--", *bash("echo $$; cat /proc/self/status")])
    pid, *lines = process.communicate()[0].splitlines()
    fields = dict(line.split(":\t") for line in lines)
    assert int(pid) == process.pid
    assert {fields[key] for key in ("CapEff", "CapPrm", "CapBnd", "CapAmb")} == {"0" * 16}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")


def test_secret_variables_are_removed_and_named(box):
    env = {"GITHUB_TOKEN": box.canary, "SHOP_API_KEY": box.canary, "EDITOR": "vi"}
    result = box.shield("env", env=env)
    assert box.canary not in result.ok() + result.err
    assert "EDITOR=vi" in result.out and "AGENTJAIL_SHIELDED=1" in result.out
    assert "GITHUB_TOKEN" in result.err and "SHOP_API_KEY" in result.err


# A variable, its value, and what the launch says of it.
VARIABLES = [
    ("AGENTJAIL_NETWORK_OUTBOUND", "open", "network.outbound is open"),
    ("AGENTJAIL_NETWORK_OUTBOUND", "none", ""),
    ("AGENTJAIL_NETWORK_LOCAL", "true", "network.local is true"),
    ("AGENTJAIL_NETWORK_LOCAL", "false", ""),
    ("AGENTJAIL_NETWORK_EXTRA_HOSTS", "known.example,a.example", "gains a.example\n"),
    ("AGENTJAIL_NETWORK_EXTRA_HOSTS", "known.example", ""),
    ("AGENTJAIL_NETWORK_ALLOWED_HOSTS", "github.com,a.example", "gains a.example\n"),
    ("AGENTJAIL_NETWORK_BLOCKED_HOSTS", "a.example", ""),
    ("AGENTJAIL_NETWORK_HOST_PORTS", "5432", "gains 5432"),
    ("AGENTJAIL_NETWORK_PUBLISH", "auto", "is auto"),
    ("AGENTJAIL_NETWORK_CAPTURE_GATEWAY", "false", "is false"),
    ("AGENTJAIL_NETWORK_PROXY", "http://me:hunter2secret@proxy.example:3128", "proxy.example"),
    ("AGENTJAIL_NETPROXY", "1", "network.netproxy is true"),
    ("AGENTJAIL_MAX_LANDLOCK_ABI", "1", "ABI 1 of"),
    ("AGENTJAIL_MAX_LANDLOCK_ABI", "99", ""),
    ("npm_config_registry", "https://npm.example/", "adds npm.example"),
    ("npm_config_registry", "https://known.example/", ""),
    ("CLAUDE_CODE_SSE_PORT", "4567", "adds 127.0.0.1:4567"),
]


def test_a_variable_that_loosens_is_announced(box):
    box.policy("network: {extra_hosts: [known.example], publish: none}\ndesktop: {editor: true}")
    for name, value, said in VARIABLES:
        result = box.shield("true", env={name: value})
        assert result.ok() == "" and said in result.err and "hunter2" not in result.err, name
        assert (f"{name} loosens" in result.err) == bool(said), (name, value)
    for (name, _, said), row in zip(VARIABLES, box.audit(kind="launch"), strict=True):
        assert (f"{name} loosens" in row["reason"]) == bool(said), row


def test_a_loosening_is_announced_wherever_it_holds(box):
    env = {"AGENTJAIL_NETWORK_OUTBOUND": "open", "AGENTJAIL_MAX_LANDLOCK_ABI": "2"}
    assert "OUTBOUND loosens" in box.ctl("why", "host", "a.example", env=env).err
    assert box.run(["permish", "true"], env=env).err.count(" loosens ") == 1
    box.policy("sandbox: {required: true}")
    assert box.run(["permish", "--net", "true"], env=env).err.count(" loosens ") == 2
    overruled = box.shield("true", flags=["--no-netproxy"], env={"AGENTJAIL_NETPROXY": "1"})
    assert overruled.err == ""
    stand_in(box, "claude", "true")
    launch = box.run(["agentjail", "claude"], env={"ANTHROPIC_BASE_URL": "https://llm.example"})
    assert "ANTHROPIC_BASE_URL loosens the allowlist: it adds llm.example" in launch.err


def test_inherited_descriptors_are_closed(box):
    script = 'exec 7< ~/.ssh/id_rsa; "$@" bash -c "cat <&7"'
    assert box.canary in box.sh(script, "env").ok()
    assert box.canary not in box.sh(script, "agentjail-shield", "--").out


def test_policy_flag_with_extra_allow_and_extra_deny(box):
    box.mkdir("~/shared")
    box.write("docs/a.md", "a\n")
    policy = box.write("~/other.yaml", "file:\n  extra_allow: [~/shared]\n  extra_deny: [docs]\n")
    flags = [f"--policy={policy}"]
    assert box.shield("echo x > ~/shared/x; cat docs/a.md", flags=flags).ok() == "a\n"
    box.refused("echo more >> docs/a.md", flags=flags)
    box.refused("cat ~/other.yaml", flags=flags)
    box.refused("echo y > ~/shared/y")


def test_profile_print_describes_and_runs_nothing(box):
    box.policy("file:\n  extra_deny: [docs]\n")
    result = box.shield("touch ran", flags=["--profile-print"], env={"GITHUB_TOKEN": box.canary})
    assert result.ok() == "" and not box.path("ran").exists()
    assert f"write  {box.project} " in result.err and f"deny   {box.home}/.ssh " in result.err
    assert "policy.yaml:2" in result.err and box.canary not in result.err
    assert box.audit(kind="launch") == []


def test_no_sandbox_says_so_and_keeps_the_hook(box):
    result = box.shield("cat ~/.ssh/id_rsa; echo ${AGENTJAIL_SHIELDED-no}", flags=["--no-sandbox"])
    assert result.ok() == f"{box.canary}\nno\n"
    assert "NOT SANDBOXED" in result.err
    assert box.audit(kind="launch")[0]["details"]["tier"] == "none"


def test_launch_and_exit_are_audited(box):
    assert box.shield("exit 3").status == 3
    (row,) = wait_until(lambda: box.audit(kind="exit"))
    (launch,) = box.audit(kind="launch")
    assert row["session"] == launch["session"] and "exit 3" in launch["subject"]
    assert row["details"]["status"] == 3


@pytest.mark.parametrize(
    "argv, status, message",
    [
        (["agentjail-shield"], 64, "no command"),
        (["agentjail-shield", "--polcy=x", "--", "true"], 64, "unknown flag --polcy=x"),
        (["agentjail", "run"], 2, "no command"),
        (["agentjail", "ls"], 2, "agentjail run -- ls"),
        (["agentjail", "--tunnel", "run", "--", "true"], 2, "flags go after"),
        (["agentjail", "run", "--no-sandbox", "--tunnel", "--", "true"], 2, "needs the sandbox"),
        (["agentjail-shield", "--", "no-such-program"], 127, "no-such-program: command not found"),
        (["agentjail", "run", "--", "make && ./test"], 127, "put `sh -c` before it"),
        (["agentjail", "run", "--", "CC=/bin/cc", "make"], 127, "put `env` before"),
        (["agentjail", "run", "--", "./absent"], 127, "check the path"),
        (["agentjail", "run", "--", ""], 127, "empty word"),
        (["agentjail", "claude"], 127, "claude: command not found"),
        (["agentjail-shield", "--", "./README.md"], 126, "not an executable"),
        (["agentjail-shield", "--policy=gone.yaml", "--", "true"], 1, "gone.yaml"),
    ],
)
def test_bad_input_gets_one_line(box, argv, status, message):
    result = box.run(argv, env={"PATH": f"{box.programs}:/usr/bin:/bin"})
    assert (result.status, result.out) == (status, "")
    assert message in result.err and result.err.count("\n") == 1


def test_a_wrong_policy_stops_the_launch(box):
    box.policy("file:\n  extra_dney: [docs]\n")
    result = box.shield("touch ran")
    assert result.status == 1 and not box.path("ran").exists()
    assert "policy.yaml:2:3" in result.err and "extra_deny" in result.err


@pytest.mark.parametrize(
    "spoil", ["touch ~/.agentjail", "mkdir -m 500 ~/.agentjail", "chmod 500 ~"]
)
def test_an_unusable_state_directory_gets_one_line(box, spoil):
    box.sh(spoil).ok()
    result = box.shield("touch ran")
    assert result.status == 1 and not box.path("ran").exists()
    assert "state directory" in result.err and result.err.count("\n") == 1


def test_the_shield_inside_a_sandbox_stays_in_it(box):
    result = box.shield("agentjail-shield -- echo ran; agentjail-shield --no-sandbox -- echo free")
    assert (result.status, result.out) == (1, "ran\n")
    assert "already" in result.err


def test_fifty_clients_start_one_daemon(box):
    clients = [box.spawn(["agentjail-shield", "--", "true"]) for _ in range(50)]
    assert [(client.communicate(), client.returncode) for client in clients] == [(("", ""), 0)] * 50
    assert box.read("~/.agentjail/daemon.log").count(" serves ") == 1
    assert len(box.audit(kind="launch")) == 50


def test_the_daemon_takes_nothing_from_its_starter(box):
    box.sh("exec 9< README.md; agentjail-shield -- true", env={"SOME_TOKEN": box.canary}).ok()
    daemon = f"/proc/{box.status()['daemon']['pid']}"
    assert box.canary not in box.sh(f"cat {daemon}/environ").ok()
    assert "README.md" not in box.sh(f"ls -l {daemon}/fd").out


def test_the_daemon_exits_when_its_state_is_deleted(box):
    box.shield("true").ok()
    pid = box.status()["daemon"]["pid"]
    box.sh("rm -rf ~/.agentjail || rm -rf ~/.agentjail").ok()
    wait_until(lambda: not is_alive(pid), "the daemon to exit")
    box.shield("true").ok()


def test_a_very_long_home_works(box):
    home = box.mkdir(box.root / ("long-" * 30) / ("home-" * 30))
    assert box.shield("echo ran", env={"HOME": str(home)}).ok() == "ran\n"


@pytest.mark.parametrize("how", ["restart", "crash"])
def test_a_live_sandbox_outlasts_the_daemon(box, hosts, how):
    hosts.http()
    box.policy(f"network:\n  allowed_hosts: [{hosts.name('api.example.test')}]\n")
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "hook_event_name": "PreToolUse"}
    script = 'read -r _; agentjail-hook <<< "$1"; curl -sS api.example.test'
    sandbox = box.start_shield(script, json.dumps(call))
    before = box.status()
    box.shield("true").ok()
    if how == "restart":
        box.ctl("daemon", "restart").ok()
    else:
        wait_until(lambda: box.audit(kind="exit"))
        os.kill(before["daemon"]["pid"], signal.SIGKILL)
        wait_until(lambda: not is_alive(before["daemon"]["pid"]))
    after = box.status()
    assert after["daemon"]["pid"] != before["daemon"]["pid"]
    assert before["sandboxes"][0]["id"] in [each["id"] for each in after["sandboxes"]]
    assert sandbox.communicate("\n") == ("hello from api.example.test\n", "")
