"""The `web` fixture: nginx and web_servers.py on test hosts, under a company's CA.

Tests import this before they load it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from .box import wait_until
from .hosts import PUBLIC, Hosts
from .nginx import NAMES, make_certificates, start_nginx

TOKEN = "real-token-7f3a9c1e5b2d4680"  # The password of the user "dev".


class Web:
    def __init__(self, hosts, root):
        self.root = root
        self.ca = make_certificates(root)
        for name in [*NAMES, "misnamed.test"]:
            hosts.name(name)
        start_nginx(hosts, root, requests=20)
        (root / "www/index.html").write_text("hello")
        servers = Path(__file__).with_name("web_servers.py")
        hosts.spawn([sys.executable, servers, root, PUBLIC], env=os.environ | {"TOKEN": TOKEN})
        wait_until((root / "ready").exists, "the servers")

    def policy(self, box, network="", rest=""):
        """Allows the test hosts and trusts their CA."""
        box.policy(
            "network:\n  extra_hosts: [shop.test, other.test, misnamed.test]\n"
            f"  ca_file: {self.ca}\n"
            + textwrap.indent(textwrap.dedent(network), "  ")
            + "\n"
            + textwrap.dedent(rest)
        )

    def requests(self):
        """What reached the HTTP servers during this test."""
        lines = (self.root / "requests.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def repository(self):
        """A new, empty one. Returns its directory."""
        path = self.root / "git/shop.git"
        shutil.rmtree(path, ignore_errors=True)
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", path], check=True)
        return path


@pytest.fixture(scope="module")
def web_servers(link, run_directory):
    root = Path(tempfile.mkdtemp(prefix="web-", dir=run_directory))
    root.chmod(0o755)
    hosts = Hosts(link)
    try:
        yield Web(hosts, root)
    finally:
        hosts.close()


@pytest.fixture
def web(web_servers):
    (web_servers.root / "requests.jsonl").write_text("")
    return web_servers


def recorded(box, **fields):
    """Waits for an audit row with these values, and returns the newest, with its bodies."""
    rows = wait_until(lambda: box.audit(**fields), f"a row with {fields}")
    return json.loads(box.ctl("audit", "show", rows[-1]["id"], "--json").ok())


def shielded(box, argv, *flags, **options):
    return box.run(["agentjail-shield", *flags, "--", *argv], **options)
