"""The user's and the project's policy: loading, reloading, editing and trust."""

import json
import re
import stat

import jsonschema
import pytest
import yaml
from support import machine
from support.box import wait_until
from support.control import (
    FORCE_PUSH,
    PROJECT_POLICY,
    USER_POLICY,
    LiveSandbox,
    ctl_json,
    hook_script,
    setting,
)

ORIGINAL = machine.REPOSITORY / "tests/unit/config/fixtures/original.yaml"


def test_a_broken_file_stops_launches_and_running_sandboxes_keep_their_policy(box):
    box.policy("commands: {extra_block: ['^make deploy']}")
    live = LiveSandbox(box)
    box.policy("commands:\n  extra_blok: []\n")
    launch = box.shield("touch ran")
    assert launch.status == 1 and not box.path("ran").exists()
    assert "policy.yaml:2:3" in launch.err and "did you mean 'extra_block'" in launch.err
    assert live.hook_denies("make deploy") and not live.hook_denies("make test")
    assert "policy.yaml:2:3" in box.status()["policy"]["errors"][0]
    assert box.ctl("policy", "check").status == 1
    assert len(box.audit(rule="policy/invalid")) == 1

    box.policy("commands: {extra_block: ['^make test']}")
    wait_until(lambda: live.hook_denies("make test"), "the reload")
    assert not live.hook_denies("make deploy")
    assert len(box.audit(rule="policy/changed")) == 1


def test_allow_host_reaches_a_running_sandbox_at_once(box, hosts):
    hosts.http()
    name = hosts.name("api.example.test")
    live = LiveSandbox(box)
    assert not live.reaches(name)
    box.ctl("allow", "host", name.upper(), "--reason", "the staging API").ok()
    assert live.reaches(name)
    [row] = box.audit(rule="policy/edited")
    assert name in row["subject"] and row["reason"] == "the staging API"
    box.ctl("allow", "host", name, "--remove").ok()
    assert not live.reaches(name)


def test_allow_keeps_the_file_as_it_was_saved(box):
    text = "\ufeff# Mine.\r\nnetwork:\r\n    host_ports: [80]  # web\r\n\r\n# The end.\r\n"
    real = box.write("~/dotfiles/policy.yaml", text)
    box.ctl("daemon", "start").ok()
    link = box.link(USER_POLICY, real)
    box.ctl("allow", "port", "5432").ok()
    assert "nothing to change" in box.ctl("allow", "port", "5432").ok()
    assert real.read_bytes().decode() == text.replace("[80]", "[80, 5432]")
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o600


def test_each_kind_of_grant_lands_under_its_key(box):
    box.write("~/.aws/config", "")
    box.mkdir("~/out")
    box.ctl("policy", "init").ok()
    comments = re.findall("#.*", box.read(USER_POLICY))
    for grant in (
        "read ~/.aws/config",
        "read ../out",
        "write ../out/",
        "socket /run/a",
        "env A_KEY",
    ):
        box.ctl("allow", *grant.split()).ok()
    saved = yaml.safe_load(box.read(USER_POLICY))
    assert saved["file"]["read_only"] == ["~/.aws/config"]
    assert saved["file"]["read_write"] == ["~/out"]
    assert saved["file"]["sockets"] == ["/run/a"]
    assert re.findall("#.*", box.read(USER_POLICY)) == comments
    script = 'cat ~/.aws/config; touch ~/out/file; echo "$A_KEY"'
    assert box.shield(script, env={"A_KEY": "s3cr3t-value"}).ok() == "s3cr3t-value\n"
    assert box.ctl("policy", "init").status == 1


@pytest.mark.parametrize(
    "grant, advice",
    [
        (("host", "ok.example.test", "https://a.example.test/x"), "write a.example.test"),
        (("port", "70000"), "1 to 65535"),
        (("env", "A=b"), "exact name"),
        (("read", "/a\nnetwork: {local: true}"), "line break"),
    ],
)
def test_a_bad_grant_changes_nothing(box, grant, advice):
    box.policy("# Mine.\n")
    result = box.ctl("allow", *grant)
    assert result.status == 1 and advice in result.err and result.err.count("\n") == 1
    assert box.read(USER_POLICY) == "# Mine.\n"


def test_grants_as_scripts_spell_them(box):
    box.mkdir("[id]")
    box.ctl("allow", "socket", "unix:///run/a.sock").ok()
    box.ctl("allow", "port", "80,443").ok()
    box.ctl("allow", "write", "[id]", "routes/$slug", "{{name}}").ok()
    saved = yaml.safe_load(box.read(USER_POLICY))
    assert saved["file"]["sockets"] == ["/run/a.sock"]
    assert saved["network"]["host_ports"] == [80, 443]
    names = [path.removeprefix("~/project/") for path in saved["file"]["read_write"]]
    assert names == ["[id]", "routes/$slug", "{{name}}"]
    assert "is a URL" in box.ctl("allow", "socket", "tcp://localhost:2375").err
    assert "still allowed" in box.ctl("allow", "host", "github.com", "--remove").err
    assert box.ctl("sandbox", "status").ok() == box.ctl("policy", "get", "sandbox").ok()
    assert "No request" in box.ctl("approvals", "list").ok()


@pytest.mark.parametrize("path", [USER_POLICY, PROJECT_POLICY])
def test_a_misnamed_file_is_not_passed_over(box, path):
    box.write("notes", box.canary)
    box.shield("cat notes").ok()
    file = box.write(path.replace(".yaml", ".yml"), "file: {deny: [notes]}")
    result = box.shield("cat notes")
    assert result.status == 1 and "policy.yml: only policy.yaml is read" in result.err
    file.rename(file.with_suffix(".yaml"))
    box.shield("true").ok()
    box.refused("cat notes")


def test_a_denial_that_would_match_nothing_is_an_error(box):
    for text, advice in (
        ("mcp: {blocked: ['{mail,chat}*']}", "braces"),
        ("file: {deny: ['!keep']}", "does not negate"),
        ("file: {deny: [/home/$USER/mail]}", "has a variable"),
        ("file: {deny: ['/srv/${TEAM}-data']}", "has a variable"),
        ("file: {deny: ['~/My\\ Files']}", "remove the backslash"),
        ("file:\n  deny: a.txt, b.txt", "write [a.txt, b.txt]"),
        ("file:\n  deny:\n    -a.txt", "write [a.txt]"),
        ("subprocesses:\n  outside:\n    go: gopls serve", "write [gopls, serve]"),
    ):
        box.policy(text)
        result = box.ctl("policy", "check")
        assert result.status == 1 and advice in result.err, text
    box.policy("file: {deny: ['[{]a,b}', 'sub/[$]USER']}")
    for name in ("{a,b}", "sub/$USER"):
        box.write(name, box.canary)
        box.refused(f"cat '{name}'")


def test_a_key_that_holds_maps_is_left_to_an_editor(box):
    for key in ("subprocesses.outside", "subprocesses.outside.go", "mcp.servers.a.ask_tools"):
        for verb in ("set", "add"):
            result = box.ctl("policy", verb, key, "x")
            assert result.status == 1 and "edit ~/.agentjail/policy.yaml" in result.err


def test_set_and_add_reach_any_key(box):
    box.policy("capabilities: {git_ssh: true}\n")
    box.ctl("policy", "set", "credentials.ssh_agent", "off").ok()
    box.ctl("policy", "set", "network.publish", "none").ok()
    assert setting(box, "credentials.ssh_agent")["value"] is False
    assert setting(box, "network.publish")["value"] == []
    box.ctl("policy", "add", "network.publish", "3000").ok()
    assert setting(box, "network.publish")["value"] == [3000]


def test_a_grant_replaces_a_denial_of_the_same_path_once_confirmed(box):
    box.write(".env", "text\n")
    text = "file: {deny: [.env, other], extra_deny: [~/project/.env]}\n"
    box.policy(text)
    declined = box.ctl("allow", "read", box.path(".env"))
    assert declined.status == 1 and "for every project?" in declined.err
    assert box.read(USER_POLICY) == text
    box.ctl("allow", "read", box.path(".env"), input="y\n").ok()
    assert box.shield("cat .env").ok() == "text\n"
    box.refused("echo more >> .env")
    box.ctl("allow", "write", ".env", "--yes").ok()
    box.shield("echo more >> .env").ok()
    assert setting(box, "file.deny")["value"] == ["other"]


def test_a_grant_without_effect_says_so(box):
    box.policy("network: {blocked_hosts: ['*.example.test']}")
    result = box.ctl("allow", "host", "a.example.test")
    assert result.status == 1 and "network.blocked_hosts" in result.err


def test_edits_at_once_lose_nothing(box):
    names = [f"h{number}.example.test" for number in range(16)]
    editors = [box.spawn(["agentjailctl", "allow", "host", name]) for name in names]
    assert [editor.wait(60) for editor in editors] == [0] * len(names)
    assert sorted(setting(box, "network.extra_hosts")["value"]) == sorted(names)


def test_sandbox_disable_holds_for_later_launches(box):
    box.ctl("sandbox", "disable").ok()
    box.ctl("daemon", "restart").ok()
    unconfined = box.shield("cat ~/.ssh/id_rsa")
    assert box.canary in unconfined.ok() and unconfined.err
    box.ctl("sandbox", "enable").ok()
    box.refused("cat ~/.ssh/id_rsa")


def test_rules_are_disabled_and_enabled(box):
    rule = "command_policy/no-git-push-force"

    def enabled():
        return {each["id"]: each["enabled"] for each in ctl_json(box, "policy", "list")["rules"]}

    assert "--force" in box.ctl("policy", "disable", rule).err and enabled()[rule]
    box.ctl("policy", "disable", rule, "--force").ok()
    assert not enabled()[rule] and ctl_json(box, "why", "run", FORCE_PUSH)["rule"] != rule
    box.ctl("policy", "enable", rule).ok()
    assert ctl_json(box, "why", "run", FORCE_PUSH)["rule"] == rule

    box.ctl("policy", "disable", "no_destructive_git").ok()
    assert not enabled()["library/no-destructive-git"]
    assert not enabled()["library/no-shell-eval/eval"]
    box.ctl("policy", "enable", "no_shell_eval").ok()
    assert enabled()["library/no-shell-eval/eval"]

    locked = box.ctl("policy", "disable", "command_policy/no-policy-mutation", "--force")
    assert locked.status == 1 and "locked" in locked.err
    assert "did you mean 'no-sudo'" in box.ctl("policy", "enable", "no-sduo").err


def test_mcp_allow_and_block(box):
    def hook(server):
        call = {
            "hook_event_name": "PreToolUse",
            "tool_name": f"mcp__{server}__go",
            "tool_input": {},
        }
        return box.run(["agentjail-hook"], json.dumps(call | {"cwd": str(box.cwd)})).status

    box.write("~/.claude.json", '{"mcpServers": {"mine": {"command": "true"}}}')
    box.ctl("mcp", "allow", "docs", "status", "shell").ok()
    box.ctl("mcp", "block", "shell").ok()
    listed = ctl_json(box, "mcp", "list")
    assert {"shell", "*stripe*"} <= set(listed["blocked"]) and "docs" in listed["allowed"]
    assert {"name": "mine", "agent": "claude"} in listed["configured"]
    assert [hook(name) for name in ("docs", "mine", "shell", "stripe", "other")] == [0, 0, 2, 2, 2]
    box.ctl("mcp", "allow", "shell").ok()
    assert hook("shell") == 0
    assert "*stripe*" in box.ctl("mcp", "allow", "my-stripe").err


def test_monitor_mode_records_and_lets_pass(box, hosts):
    hosts.http()
    name = hosts.name("unlisted.example.test")
    box.ctl("policy", "set", "enforcement", "monitor").ok()
    result = box.shield(f"{hook_script(box, FORCE_PUSH)}; curl -fsS http://{name}/")
    assert name in result.ok() and "monitor mode" in result.err
    noted = {row["kind"] for row in box.audit() if row["details"].get("monitor") == "deny"}
    assert noted == {"hook", "net"}
    box.refused("cat ~/.ssh/id_rsa")


def test_the_schema_takes_what_the_daemon_takes(box):
    schema = json.loads(box.ctl("policy", "schema").ok())
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    manual = (machine.REPOSITORY / "docs/policy.md").read_text()
    good = [ORIGINAL.read_text(), re.findall(r"```yaml\n(.*?)```", manual, re.S)[0], "", "file:"]
    bad = ["fille: {}", "file: {deny: a}", "network: {host_ports: [0]}", "credentials: [{id: a}]"]
    for text in good + bad:
        box.write("draft.yaml", text)
        assert (box.ctl("policy", "check", "draft.yaml").status == 0) == (text in good), text
        assert validator.is_valid(yaml.safe_load(text)) == (text in good), text


def test_a_file_of_the_original_launches_with_warnings(box):
    box.policy(ORIGINAL.read_text())
    result = box.shield("echo ran")
    assert result.ok() == "ran\n" and "aws.accounts is not enforced" in result.err


def test_a_project_tightens_at_once_and_loosens_only_while_trusted(box):
    box.write("data/people.csv", box.canary)
    out = box.mkdir("~/out")
    text = "file:\n  deny: [data]\n  read_write: [~/out]\n"
    box.write(PROJECT_POLICY, text)
    assert "agentjailctl trust" in box.refused("cat data/people.csv").err
    box.refused("touch ~/out/file")

    for answer in ("", "n\n"):
        declined = box.ctl("trust", input=answer)
        assert declined.status == 1 and re.search(r"file.read_write +~/out +line 3", declined.out)
        assert box.ctl("why", "write", out).status == 1
    box.ctl("trust", input="y\n").ok()
    assert "trust" not in box.shield("touch ~/out/other").err and (out / "other").exists()
    assert setting(box, "file.read_write")["items"][0]["layer"] == "project"
    assert box.ctl("trust", "list").ok().startswith("ok")

    box.write(PROJECT_POLICY, text + "# Edited.\n")
    box.refused("touch ~/out/file")
    assert box.ctl("trust", "list").ok().startswith("CHANGED")
    box.ctl("trust", "--yes").ok()
    box.path(PROJECT_POLICY).unlink()
    assert box.ctl("trust", "list").ok().startswith("MISSING")
    box.ctl("untrust").ok()
    assert ctl_json(box, "trust", "list")["files"] == []
    assert [len(box.audit(rule=f"policy/{what}")) for what in ("trusted", "untrusted")] == [2, 1]


def test_trust_is_for_the_content_that_was_shown(box):
    box.write(PROJECT_POLICY, "network: {extra_hosts: [a.example.test]}")
    review = box.spawn(["agentjailctl", "trust"])
    assert "adds:" in review.stdout.readline()
    box.write(PROJECT_POLICY, "network: {outbound: open}")
    _, errors = review.communicate("y\n")
    assert review.returncode == 1 and "changed while you were reviewing" in errors
    assert setting(box, "network.outbound")["value"] == "allowlist"


def test_allow_in_a_project_does_not_trust_what_others_wrote(box):
    box.ctl("allow", "host", "a.example.test", "--project").ok()
    box.ctl("why", "host", "a.example.test").ok()
    box.write(PROJECT_POLICY, box.read(PROJECT_POLICY) + "  local: true\n")
    result = box.ctl("allow", "host", "b.example.test", "--project")
    assert result.status == 1 and "agentjailctl trust" in result.err
    assert setting(box, "network.local")["value"] is False


def test_a_sandbox_cannot_change_any_layer(box):
    box.write(PROJECT_POLICY, "file: {deny: [data]}\n")
    box.write("named.yaml", "")
    box.refused(f"echo >> {PROJECT_POLICY}")
    box.refused("echo >> named.yaml", flags=["--policy=named.yaml"])
    box.refused("echo >> ~/.agentjail/trust.json")
    box.refused("mv .agentjail elsewhere")


def test_a_project_cannot_switch_the_hook_off_by_denying_it(box):
    box.write(PROJECT_POLICY, f"file: {{deny: ['{box.programs}', /dev/agentjail]}}")
    result = box.shield("echo started; " + hook_script(box, FORCE_PUSH))
    assert result.status == (2 if result.out else 1), result.err
