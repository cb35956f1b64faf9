"""Logins that agents keep in a real Secret Service, on a bus of the test's own."""

import json
import shutil

import pytest
from support import tiers
from support.agents import set_up, stand_in
from support.box import wait_until
from support.daemon import kill, serving_pid
from support.providers import Provider

TOKEN = "gho_" + "R3alT0ken" * 4
SECRETS = "org.freedesktop.secrets"
BUS = """<busconfig><type>session</type><listen>unix:path={socket}</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"""
ACCOUNT = {"host": "https://github.com", "login": "octo"}
PAGES = {
    "/user": {"login": "octo", "id": 1},
    "/copilot_internal/user": {
        "login": "octo",
        "copilot_plan": "individual",
        "chat_enabled": True,
        "cli_enabled": True,
        "endpoints": {"api": "https://api.githubcopilot.com"},
    },
    "/models": {
        "data": [
            {
                "id": "mock-model",
                "name": "Mock",
                "model_picker_enabled": True,
                "policy": {"state": "enabled"},
                "supported_endpoints": ["/chat/completions"],
                "capabilities": {
                    "type": "chat",
                    "family": "mock",
                    "supports": {"tool_calls": True, "streaming": True},
                    "limits": {"max_context_window_tokens": 200000, "max_prompt_tokens": 128000},
                },
            }
        ]
    },
}


def call(box, destination, path, method, *arguments):
    options = ["--session", "--print-reply", f"--dest={destination}"]
    return box.run(["dbus-send", *options, path, method, *arguments])


@pytest.fixture
def box(box):
    """With a bus that starts no service by itself, and an unlocked keyring on it."""
    if not shutil.which("gnome-keyring-daemon"):
        pytest.skip("gnome-keyring is not installed; scripts/test installs it")
    runtime = box.mkdir(box.root / "runtime")
    config = box.write(box.root / "bus.conf", BUS.format(socket=runtime / "bus"))
    box.env["XDG_RUNTIME_DIR"] = str(runtime)
    bus = box.spawn(["dbus-daemon", "--nofork", "--print-address", f"--config-file={config}"])
    box.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    keyring = box.spawn(
        ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
    )
    keyring.stdin.write("password")
    keyring.stdin.close()
    alias = [SECRETS, "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.ReadAlias"]
    wait_until(lambda: "login" in call(box, *alias, "string:default").out, "the keyring")
    return box


def store_copilots_login(box):
    attributes = ["service", "copilot-cli", "username", "https://github.com:octo"]
    box.run(["secret-tool", "store", "--label=Copilot", *attributes], TOKEN).ok()
    box.write("~/.copilot/config.json", json.dumps({"lastLoggedInUser": ACCOUNT}))


def test_copilot_is_logged_in_as_outside_and_never_holds_the_token(box, hosts):
    with Provider(box, hosts, ["env >seen"], PAGES) as provider:
        path = {"PATH": set_up(box, "copilot", "").env["PATH"]}
        box.run(["copilot", "login", "--with-token"], TOKEN, env=path).ok()
        assert TOKEN not in box.read("~/.copilot/config.json")
        provider.run("copilot", {}).ok()
        assert provider.last_turn()["headers"]["authorization"] == f"Bearer {TOKEN}"
    assert "PATH=" in box.read("seen") and TOKEN not in box.read("seen")
    assert TOKEN not in box.ctl("audit", "--json", "--bodies").ok()


@pytest.mark.slow
def test_gemini_uses_the_key_that_it_saved(box, hosts):
    saved = {
        "serverName": "default-api-key",
        "token": {"accessToken": TOKEN, "tokenType": "ApiKey"},
    }
    attributes = ["service", "gemini-cli-api-key", "account", "default-api-key"]
    attributes += ["xdg:schema", "org.freedesktop.Secret.Generic"]
    box.run(["secret-tool", "store", "--label=Gemini", *attributes], json.dumps(saved)).ok()
    with Provider(box, hosts, []) as provider:
        for launcher in [(), ("agentjail",)]:
            provider.run("gemini", {}, launcher).ok()
            assert provider.last_turn()["headers"]["x-goog-api-key"] == TOKEN


@pytest.mark.parametrize("host", [None, "ubuntu-abi4"])
def test_the_login_outlasts_a_crash_and_the_keyring_stays_closed(box, hosts, host):
    store_copilots_login(box)
    del box.env["DBUS_SESSION_BUS_ADDRESS"]  # The bus is then found in XDG_RUNTIME_DIR.
    lookup = "secret-tool lookup service copilot-cli"
    assert box.sh(lookup).ok() == TOKEN
    fetch = 'curl -fsS -H "Authorization: Bearer $COPILOT_GITHUB_TOKEN" https://api.github.com/user'
    stand_in(box, "copilot", f"echo $({lookup}) $COPILOT_GITHUB_TOKEN; read -r _; {fetch}")
    with Provider(tiers.move_to(box, host) if host else box, hosts, [], PAGES) as provider:
        agent = box.spawn(["agentjail", "copilot"])
        assert agent.stdout.readline().startswith("gho_agentjail_placeholder")
        kill(serving_pid(box))
        assert "octo" in agent.communicate("\n", 60)[0]
        assert provider.requests(path="/user")[0]["headers"]["authorization"].endswith(TOKEN)


def test_with_no_item_or_a_locked_keyring_the_agent_starts_logged_out(box):
    stand_in(box, "copilot", "echo ${COPILOT_GITHUB_TOKEN-none}")
    box.write("~/.copilot/config.json", json.dumps({"lastLoggedInUser": ACCOUNT}))
    result = box.run(["agentjail", "copilot"])
    assert result.ok() == "none\n" and "keyring" not in result.err

    store_copilots_login(box)
    lock = ["org.freedesktop.Secret.Service.Lock"]
    lock.append("array:objpath:/org/freedesktop/secrets/collection/login")
    call(box, SECRETS, "/org/freedesktop/secrets", *lock).ok()
    result = box.run(["agentjail", "copilot"])  # Its prompt finds no window, and is dismissed.
    assert result.ok() == "none\n" and "your keyring is locked" in result.err
