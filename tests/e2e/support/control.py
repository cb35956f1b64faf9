"""Ways to ask agentjailctl, and a live sandbox, what the policy is."""

import json
import shlex
from typing import Any

from .box import Box

PROJECT_POLICY = ".agentjail/policy.yaml"
USER_POLICY = "~/.agentjail/policy.yaml"
FORCE_PUSH = "git push --force origin main"


def ctl_json(box: Box, *args: object, **options: Any) -> Any:
    result = box.ctl(*args, "--json", **options)
    assert result.out, result.err
    return json.loads(result.out)


def setting(box: Box, key: str, *flags: str, **options: Any) -> Any:
    return ctl_json(box, "policy", "show", key, *flags, **options)["settings"][key]


def hook_script(box: Box, command: str) -> str:
    """A shell line that asks the hook about `command`. Its status is 2 for a denial."""
    call = {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "cwd": str(box.cwd),
    }
    return f"printf %s {shlex.quote(json.dumps(call))} | agentjail-hook"


class LiveSandbox:
    """A sandbox that stays up and runs one shell line after another."""

    def __init__(self, box: Box):
        self.box = box
        self.process = box.start_shield(
            'while read -r line; do s=0; (eval "$line") >/dev/null 2>&1 || s=$?; echo $s; done'
        )

    def status_of(self, line: str) -> int:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def reaches(self, host: str) -> bool:
        return self.status_of(f"curl -fsS -m 20 http://{host}/") == 0

    def hook_denies(self, command: str) -> bool:
        return self.status_of(hook_script(self.box, command)) == 2
