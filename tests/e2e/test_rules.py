"""The rules as a user meets them: through the real hook, daemon and policy files."""

import json
import textwrap

from support.box import wait_until


def event(box, tool, **arguments):
    call = {"hook_event_name": "PreToolUse", "cwd": str(box.project), "tool_name": tool}
    return json.dumps(call | {"tool_input": arguments})


def outside(box, tool, **arguments):
    return decision(box.run(["agentjail-hook"], event(box, tool, **arguments)).out)


def inside(box, tool, **arguments):
    return decision(box.shield("agentjail-hook", input=event(box, tool, **arguments)).out)


def decision(out):
    """The verdict and its reason. Silence is "none", and "allow" skips the agent's prompt."""
    if not out:
        return "none", ""
    answer = json.loads(out)["hookSpecificOutput"]
    return answer["permissionDecision"], answer["permissionDecisionReason"]


def test_read_any_is_approved_only_inside_a_sandbox(box):
    command = "permish --read-any -- ls"
    assert inside(box, "Bash", command=command)[0] == "allow"
    assert outside(box, "Bash", command=command)[0] == "none"
    assert inside(box, "Bash", command=command + " > list")[0] == "none"


def test_a_file_tool_is_denied_where_the_kernel_refuses_and_asked_about_without_one(box):
    notes = str(box.write("~/notes", "old\n"))
    box.refused('echo new > "$1"', notes)
    verdict, reason = inside(box, "Write", file_path=notes, content="new\n")
    assert verdict == "deny" and f"agentjailctl allow write {notes}" in reason
    assert outside(box, "Write", file_path=notes, content="new\n")[0] == "ask"

    public = str(box.write("~/.ssh/id_rsa.pub", "public\n"))
    assert inside(box, "Read", file_path=public)[0] == "deny"
    assert outside(box, "Read", file_path=public)[0] == "none"


def test_a_link_in_the_project_is_judged_by_its_target(box):
    box.link("keys", "~/.ssh")
    assert outside(box, "Bash", command="cat keys/id_rsa")[0] == "deny"
    assert outside(box, "Read", file_path="keys/id_rsa")[0] == "deny"


def test_the_policys_lists_reach_the_hook(box):
    box.policy(
        """
        commands: {extra_block: ['^make deploy']}
        web: {blocked: ['*.example.test']}
        skills: {ask: ['mail:*']}
        mcp: {allowed: [notes], servers: {notes: {blocked_tools: [erase]}}}
        disabled_rules: [command_policy/no-sudo, command_policy/no-policy-mutation]
        """
    )
    assert "extra_block" in outside(box, "Bash", command="cd . && make deploy")[1]
    assert outside(box, "WebFetch", url="https://a.example.test/")[0] == "deny"
    assert outside(box, "WebFetch", url="https://unlisted.test/")[0] == "none"
    assert outside(box, "Skill", skill="mail:send")[0] == "ask"
    tools = ("mcp__notes__search", "mcp__notes__erase", "mcp__other__search")
    assert [outside(box, tool)[0] for tool in tools] == ["none", "deny", "deny"]
    assert outside(box, "Bash", command="sudo id")[0] == "none"
    assert outside(box, "Bash", command="agentjailctl trust")[0] == "deny"


def test_a_users_pack_applies_once_saved_and_is_checked(box):
    assert outside(box, "Bash", command="make deploy")[0] == "none"
    pack = textwrap.dedent(
        """\
        rules:
          - id: deploy
            verdict: deny
            reason: Open a pull request instead.
            match: make ... deploy
            should_match: [make build deploy]
        """
    )
    box.write("~/.agentjail/rules/team.yaml", pack)
    wait_until(lambda: "pull request" in outside(box, "Bash", command="make deploy")[1])
    assert "custom/team/deploy" in box.ctl("policy", "list").ok()
    box.ctl("policy", "check").ok()

    box.write("~/.agentjail/rules/team.yaml", pack + "    should_not_match: [make deploy]\n")
    failed = box.ctl("policy", "check")
    assert failed.status == 1 and "team.yaml:7:24" in failed.out + failed.err
