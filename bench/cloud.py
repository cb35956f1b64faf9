"""Resuming a remote session against starting a bare pod, on the tests' cluster."""

import json
import sys
import time
from collections.abc import Iterator

from harness import Bench, Row, Timing, compare
from support import cluster as kubernetes
from support.box import Box

ROUNDS = 9
# The least that reaches a command in a new pod, as a resume does.
BARE_POD = """
    kubectl -n agentjail create -f "$1" >/dev/null
    kubectl -n agentjail wait --for=condition=Ready pod/bare >/dev/null
    kubectl -n agentjail exec bare -- echo up
"""


def bare_pod() -> str:
    """The same image with no volume, and only the settings that the namespace demands."""
    container = {
        "name": "bare",
        "image": kubernetes.IMAGE,
        "command": ["sleep", "600"],
        "resources": {"limits": {"cpu": "2", "memory": "4Gi"}, "requests": {"cpu": "100m"}},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    spec = {
        "containers": [container],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
    }
    return json.dumps(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": spec}
    )


def until_first_line(box: Box, argv: list[object], phase: float) -> float:
    # The node looks at its pods once a second, so the rounds start at even steps of that second.
    time.sleep(2 + phase)
    started = time.monotonic()
    process = box.spawn(argv)
    assert process.stdout and process.stdout.readline() == "up\n", process.communicate()
    milliseconds = (time.monotonic() - started) * 1000
    process.communicate(timeout=120)
    return milliseconds


def measure(bench: Bench) -> Iterator[Row]:
    if reason := kubernetes.obstacle():
        print(f"cloud is skipped: {reason}", file=sys.stderr)
        return
    cluster = bench.cleanup.enter_context(kubernetes.Cluster(bench.run))
    cluster.load_image()
    box = cluster.admit(bench.box())
    box.policy(f"cloud: {{image: {kubernetes.IMAGE}}}")
    manifest = box.write("~/bare.json", bare_pod())
    box.run(["agentjail", "run", "--cloud", "--session=bench", "--", "echo", "up"]).ok()
    ours, theirs = [], []
    resume: list[object] = ["agentjailctl", "session", "resume", "--cloud", "bench"]
    for step in range(ROUNDS):
        ours.append(until_first_line(box, resume, step / ROUNDS))
        theirs.append(until_first_line(box, ["sh", "-ec", BARE_POD, "sh", manifest], step / ROUNDS))
        cluster.kubectl("delete", "pod", "bare")
    what = "Resume a remote session, against the start of a bare pod"
    yield compare(what, Timing(ours), Timing(theirs), at_most=1.5)
