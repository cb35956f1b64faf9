"""The desktop: notifications, pasted images and the connection to an editor."""

import base64
import json
import os
import shutil

import pytest
from support.agents import Model, Terminal, set_up
from support.approvals import next_request
from support.box import wait_until

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PASTE = "xclip -selection clipboard -o -t"

# Speaks the editor's side of Claude Code's protocol: MCP over a WebSocket.
EDITOR = """
import asyncio, json, sys, websockets

async def serve(socket):
    print("token", socket.request_headers["X-Claude-Code-Ide-Authorization"])
    async for text in socket:
        call = json.loads(text)
        print(call.get("method"))
        result = {"tools": []}
        if call.get("method") == "initialize":
            result = {
                "protocolVersion": call["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "editor", "version": "1"},
            }
        if "id" in call:
            await socket.send(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}))

async def main():
    async with websockets.serve(serve, "127.0.0.1", 0, subprotocols=["mcp"]) as server:
        print(server.sockets[0].getsockname()[1])
        await asyncio.Future()

asyncio.run(main())
"""


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is missing; scripts/test installs it")


@pytest.fixture
def copy(box):
    """Starts an X server, and returns a way to fill its clipboard."""
    require("Xvfb", "xclip")
    # Only the abstract socket, which belongs to this run's network namespace.
    server = box.spawn(["Xvfb", "-displayfd", "1", "-nolisten", "unix", "-nolisten", "tcp"])
    box.env["DISPLAY"] = ":" + server.stdout.readline().strip()

    def fill(content, kind):
        file = box.write(box.root / "copied", content)
        box.spawn(["xclip", "-quiet", "-selection", "clipboard", "-t", kind, file])
        wait_until(lambda: box.sh(f"{PASTE} {kind} | cmp - $1", file).status == 0, "the copy")

    return fill


def claude_in_terminal(box, model, *options):
    config = {
        "hasCompletedOnboarding": True,
        "hasIdeOnboardingBeenShown": {"tmux": True},
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(box.project): {"hasTrustDialogAccepted": True}},
    }
    box.write("~/.claude.json", json.dumps(config))
    argv = ["agentjail", "claude", "--permission-mode", "default", *options]
    return Terminal(box, argv, set_up(box, "claude", model.url).env)


def test_a_request_is_notified_as_plain_text(box):
    require("dbus-daemon", "notify-send")
    address = f"unix:path={box.root}/bus"
    bus = box.spawn(["dbus-daemon", "--session", f"--address={address}", "--print-address"])
    box.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    log = box.write(box.root / "notifications", "")
    box.spawn(["/usr/bin/python3", "-m", "dbusmock", "-t", "notification_daemon", "-l", log])
    wait_until(lambda: box.run(["notify-send", "ready"]).status == 0, "the notification server")

    box.start_shield("agentjail bypass --reason '<b>safe</b>' -- echo $'a\\nb'")
    request = next_request(box)
    wait_until(lambda: request["id"] in log.read_text(), "the notification")
    for text in ("echo $'a\\nb'", str(box.project), "&lt;b&gt;safe"):
        assert text in log.read_text()


def test_only_images_pass_from_the_clipboard_and_only_when_granted(box, copy):
    copy(PNG, "image/png")
    box.refused(f"{PASTE} image/png")
    box.refused("agentjail clipboard xclip -o -t image/png || " + PASTE + " image/png")

    box.policy("desktop: {clipboard_images: true}")
    assert box.shield(f"{PASTE} TARGETS; wl-paste -l").ok() == "image/png\n" * 2
    box.shield(f"{PASTE} image/png >a.png; wl-paste --type image/png >b.png").ok()
    assert box.path("a.png").read_bytes() == box.path("b.png").read_bytes() == PNG

    copy(box.canary, "UTF8_STRING")
    assert box.shield(f"{PASTE} TARGETS").ok() == ""
    box.refused("xclip -selection clipboard -o")
    box.refused(f"{PASTE} image/png")  # xclip serves its text under any type.
    box.refused("/usr/bin/xclip -selection clipboard -o")


def test_claude_pastes_an_image(box, copy):
    copy(PNG, "image/png")
    box.policy("desktop: {clipboard_images: true}")
    with Model(box, []) as model, claude_in_terminal(box, model) as screen:
        screen.expect("agentjail: secured")
        screen.press("C-v")
        screen.expect("[Image #1]")
        screen.submit("look")
        wait_until(lambda: '"media_type": "image/' in model.heard(), "the image")


@pytest.fixture
def editor(box):
    pytest.importorskip("websockets", reason="scripts/test installs python3-websockets")
    log = box.write(box.root / "editor.log", "")
    with open(log, "w") as output:
        process = box.spawn(["/usr/bin/python3", "-uc", EDITOR], stdout=output)
    port = int(wait_until(log.read_text, "the editor").split()[0])
    lock = {"pid": process.pid, "workspaceFolders": [str(box.project)], "ideName": "Editor"}
    lock |= {"transport": "ws", "authToken": "editor-token"}
    box.write(f"~/.claude/ide/{port}.lock", json.dumps(lock))
    return port, log


def test_claude_connects_to_the_editor(box, editor):
    port, log = editor
    box.policy("desktop: {editor: true}")
    with Model(box, []) as model, claude_in_terminal(box, model, "--ide"):
        wait_until(lambda: "initialize" in log.read_text(), "the connection", 60)
    assert "token editor-token" in log.read_text()
    assert os.listdir(box.path("~/.claude/ide")) == [f"{port}.lock"]


def test_the_editors_port_needs_the_grant(box, editor):
    port, _ = editor
    box.env["GEMINI_CLI_IDE_SERVER_PORT"] = str(port)
    script = f"curl -sS http://127.0.0.1:{port}/"
    box.refused(script)
    box.policy("desktop: {editor: true}")
    assert "WebSocket" in box.shield(script).ok()
