"""The real coding agents, driven by a scripted model."""

import json
import os
import secrets
import shlex
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from . import machine, mock_model
from .box import wait_until

PROGRAMS = machine.TOOLS / "agents/node_modules/.bin"
NAMES = ["claude", "codex", "copilot", "gemini"]
# The last two take seconds to start, so the everyday suite runs them only in the main cases.
QUICK_NAMES = [*NAMES[:2], *(pytest.param(name, marks=pytest.mark.slow) for name in NAMES[2:])]


class Model:
    """Plays `steps`, of which a string is a shell command."""

    def __init__(self, box, steps):
        self.log = box.root / f"model-{secrets.token_hex(4)}.jsonl"
        script = [{"shell": step} if isinstance(step, str) else step for step in steps]
        options = SimpleNamespace(port=0, tls=None, log=self.log, log_bodies=True)
        self.server = mock_model.Server(script, options)
        self.url = self.server.url

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def requests(self, **fields):
        """The log's entries that have these values."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [entry for entry in map(json.loads, lines) if fields.items() <= entry.items()]

    def last_turn(self):
        turns = self.requests(kind="turn")
        return turns[-1] if turns else {"tool_results": [], "body": {}}

    def results(self):
        """What the agent reported for each step."""
        return [result["text"] for result in self.last_turn()["tool_results"]]

    def heard(self):
        """Everything that the model was told."""
        return json.dumps(self.last_turn()["body"])


@dataclass
class Setup:
    env: dict
    options: list  # For any run.
    headless: list


def set_up(box, name, url):
    """How to point an agent at the model, with its own prompts off."""
    if not (PROGRAMS / name).exists():
        pytest.skip(f"{name} is not in {PROGRAMS}; scripts/test installs it")
    node = Path(os.path.realpath(shutil.which("node"))).parent
    env = {"PATH": f"{box.env['PATH']}:{PROGRAMS}:{node}", "SHELL": "/bin/bash"}
    if name == "claude":
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        return Setup(env, ["--dangerously-skip-permissions"], ["-p", "go"])
    if name == "codex":
        provider = f"model_providers.mock={{name='mock',base_url='{url}/v1',env_key='MOCK_KEY'}}"
        options = ["--disable", "plugins", "-c", "analytics.enabled=false"]
        options += ["-c", "model_provider=mock", "-c", provider]
        return Setup(env | {"MOCK_KEY": "dummy"}, options, ["exec", "go"])
    if name == "copilot":
        env |= {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "mock-model"}
        env |= {"COPILOT_PROVIDER_BASE_URL": url + "/v1", "COPILOT_PROVIDER_API_KEY": "dummy"}
        return Setup(env, ["--allow-all"], ["-p", "go"])
    if not box.path("~/.gemini/settings.json").exists():
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        box.write("~/.gemini/settings.json", json.dumps(settings))
    env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
    return Setup(env, ["--skip-trust", "--yolo"], ["-p", "go"])


def run_agent(box, name, steps, launcher=("agentjail",), options=(), env=None):
    """One headless run. Returns the model, which knows what it was told."""
    with Model(box, steps) as model:
        setup = set_up(box, name, model.url)
        argv = [*launcher, name, *options, *setup.options, *setup.headless]
        result = box.run(argv, env=setup.env | (env or {}))
        assert result.status == 0 and len(model.results()) == len(steps), result
    return model


def stand_in(box, name, script):
    """Makes `name` a shell script, to act on an agent's files without starting the agent."""
    program = box.write(box.root / "stand-ins" / name, f"#!/bin/bash\nset -e\n{script}\n", 0o755)
    if str(program.parent) not in box.env["PATH"]:
        box.env["PATH"] += f":{program.parent}"
    return program


def wait_for_exit(box):
    """Returns once the daemon has finished with every sandbox."""
    wait_until(lambda: len(box.audit(kind="exit")) == len(box.audit(kind="launch")), "the exit")


class Terminal:
    """A command in a tmux server of the box's own."""

    def __init__(self, box, argv, env):
        self.box = box
        self.tmux = ["tmux", "-S", box.root / "tmux.sock", "-f", "/dev/null"]
        command = shlex.join(map(str, argv)) + "; echo exited $?; read _"
        box.run([*self.tmux, "new-session", "-d", "-x160", "-y50", command], env=env).ok()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.screen())
        self.box.run([*self.tmux, "kill-server"])

    def screen(self):
        return self.box.run([*self.tmux, "capture-pane", "-p"]).out

    def expect(self, text):
        wait_until(lambda: text in self.screen(), f"{text!r} on the screen", 60)

    def press(self, *keys):
        self.box.run([*self.tmux, "send-keys", *keys]).ok()

    def choose(self, text):
        """Picks a line of a menu, which ignores keys for a moment after it appears."""
        self.expect(text)

        def is_selected():
            if any("❯" in line and text in line for line in self.screen().splitlines()):
                return True
            self.press("Down")
            time.sleep(0.5)

        wait_until(is_selected, f"{text!r} to be selected")
        time.sleep(0.5)
        self.press("Enter")

    def submit(self, text):
        self.press("-l", text)
        self.expect(text)
        self.press("Enter")
