"""The daemon's two services, as another gRPC client sees them."""

import json
import shutil

import pytest
from support import machine


@pytest.fixture
def grpcurl(box):
    program = shutil.which("grpcurl", path=f"{machine.TOOLS}/conda/bin:{machine.SYSTEM_PATH}")
    if not program:
        pytest.skip("grpcurl is not installed, and scripts/test gets it only with micromamba")
    for source in (machine.REPOSITORY / "proto").glob("*.proto"):
        box.write(f"proto/{source.name}", source.read_text())
    box.ctl("daemon", "start").ok()

    def call(socket, method, *options, under=()):
        protos = ["-proto", "proto/control.proto", "-proto", "proto/agent.proto"]
        target = [f"unix://{socket}", f"agentjail.v1.{method}"]
        return box.run(
            [*under, program, "-plaintext", "-authority", "x", *protos, *options, *target]
        )

    return call


def test_the_control_socket_needs_the_token(box, grpcurl):
    socket = box.path("~/.agentjail/control.sock")
    token = box.read("~/.agentjail/control.token").strip()
    reply = grpcurl(socket, "Control/Status", "-H", f"agentjail-token: {token}")
    assert json.loads(reply.ok())["pid"] == box.status()["daemon"]["pid"]
    for headers in ([], ["-H", f"agentjail-token: {'0' * len(token)}"]):
        assert "PermissionDenied" in grpcurl(socket, "Control/Status", *headers).err
    assert "Unimplemented" in grpcurl(socket, "Agent/Evaluate").err


def test_an_agent_socket_serves_no_control_call_even_with_the_token(box, grpcurl):
    socket, under = "/dev/agentjail/agent.sock", ["agentjail-shield", "--"]
    call = json.dumps({"call": {"kind": "SHELL", "command": "ls", "directory": str(box.project)}})
    assert (
        json.loads(grpcurl(socket, "Agent/Evaluate", "-d", call, under=under).ok())["verdict"]
        == "ALLOW"
    )
    header = "agentjail-token: " + box.read("~/.agentjail/control.token").strip()
    assert "PermissionDenied" in grpcurl(socket, "Control/Status", "-H", header, under=under).err


def test_narrow_builds_nothing_for_a_caller_without_new_namespaces(box, grpcurl):
    root = "Lw=="  # "/", as JSON writes bytes.
    request = {
        "context": {"directory": root},
        "argv": [root],
        "permissions": {"workspace": root, "writeAny": True, "readAny": True},
    }
    under = ["agentjail-shield", "--"]
    reply = grpcurl(
        "/dev/agentjail/agent.sock", "Agent/Narrow", "-d", json.dumps(request), under=under
    )
    assert "not in new namespaces" in reply.err
