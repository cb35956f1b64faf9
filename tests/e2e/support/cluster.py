"""A real Kubernetes cluster with agentjail's manifests and image, and users who have the Role."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from . import machine
from .box import Box, wait_until

SCRIPT = machine.REPOSITORY / "tests/cluster/cluster.sh"
TOOLS = machine.TOOLS / "kubernetes"
KUBECTL = TOOLS / "conda/bin/kubectl"
IMAGE = "localhost/agentjail-session:test"
MODEL_PORT = 8000


def obstacle() -> str:
    """Why this machine cannot host the cluster, if it cannot."""
    if not machine.IS_ROOT:
        return "the Kubernetes cluster needs root"
    if not Path("/sys/fs/cgroup/memory").is_dir():
        return "the Kubernetes cluster needs cgroup v1"
    if not shutil.which("micromamba") and not KUBECTL.exists():
        return "the Kubernetes cluster comes from conda-forge, and micromamba is not installed"
    return (
        ""
        if KUBECTL.exists()
        else f"Kubernetes is not in {TOOLS}; scripts/test --only cluster installs it"
    )


def output(*argv: object, **options: Any) -> str:
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return str(done.stdout)


def status_of(pid: str) -> str:
    try:
        return Path("/proc", pid, "status").read_text()
    except OSError:
        return ""


class Cluster:
    """While it is open, this process is in the cluster's network, which has no outside link."""

    def __init__(self, run: Path):
        self.run = run
        self.env = os.environ | {
            "CLUSTER_DIR": str(run / "cluster"),
            "CLUSTER_TOOLS": str(TOOLS),
            "KUBECONFIG": str(run / "cluster/kubeconfig"),
            "HOME": str(run / "cluster/home"),
        }

    def __enter__(self) -> "Cluster":
        self._own_network = os.open("/proc/self/ns/net", os.O_RDONLY)
        output(SCRIPT, "up", env=self.env)
        try:
            with open(f"/proc/{self.first_process()}/ns/net") as network:
                machine.check(machine.libc.setns(network.fileno(), 0), "setns")
            self.kubectl("apply", "-f", machine.REPOSITORY / "packaging/kubernetes")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        machine.check(machine.libc.setns(self._own_network, 0), "setns")
        os.close(self._own_network)
        output(SCRIPT, "down", env=self.env)

    def first_process(self) -> str:
        """Its process 1, whose mounts are the node's."""
        group = (self.run / "cluster/cgroups").read_text().split()[1]
        pids = Path(group, "cgroup.procs").read_text().split()
        return next(pid for pid in pids if f"\t{pid}\t1\n" in status_of(pid))

    def kubectl(self, *args: object, **options: Any) -> str:
        return output(KUBECTL, "--namespace=agentjail", *args, env=self.env, **options)

    def get(self, *args: object) -> Any:
        return json.loads(self.kubectl("get", "-o", "json", *args))

    def create(self, manifest: object) -> None:
        self.kubectl("create", "-f", "-", input=json.dumps(manifest))

    def objects(self) -> list[str]:
        """All that sessions have made."""
        ours = "--selector=app.kubernetes.io/managed-by=agentjail"
        return self.kubectl("get", "pvc,pods,secrets,netpol", ours, "-o", "name").split()

    def load_image(self, *options: object) -> None:
        script = [machine.REPOSITORY / "scripts/image", "--base=host", "--build", machine.BUILD]
        archive = Path(output(*script, "--output", self.run, "--tag", IMAGE, *options).strip())
        output(SCRIPT, "load", IMAGE, archive, env=self.env)
        archive.unlink()

    def admit(self, box: Box, account: str = "dev", with_role: bool = True) -> Box:
        """Gives the box kubectl and a kubeconfig, and nothing else."""
        if not self.kubectl("get", "serviceaccount", account, "--ignore-not-found"):
            self.kubectl("create", "serviceaccount", account)
            if with_role:
                subject = f"--serviceaccount=agentjail:{account}"
                self.kubectl("create", "rolebinding", account, "--role=agentjail-user", subject)
        config = json.loads(self.kubectl("config", "view", "--raw", "-o", "json"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", account).strip()}
        box.write("~/.kube/config", json.dumps(config), 0o600)
        box.env["PATH"] += f":{box.link(box.root / 'tools/kubectl', KUBECTL).parent}"
        return box

    def start_pod(self, name: str, command: list[str]) -> str:
        """Runs a command of the image outside the sessions' namespace. Returns its address."""
        elsewhere = "--namespace=default"
        self.kubectl("run", name, elsewhere, f"--image={IMAGE}", "--command", "--", *command)
        self.kubectl("wait", elsewhere, "--for=condition=Ready", f"pod/{name}")
        pod = ["get", elsewhere, f"pod/{name}", "--output=jsonpath={.status.podIP}"]
        return wait_until(lambda: self.kubectl(*pod))
