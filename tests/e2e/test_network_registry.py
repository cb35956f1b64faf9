"""The user's npm registry is allowed unasked; a project's is not."""

import json
import shutil

import pytest
from support import machine
from support.network_lab import network_policy

pytest_plugins = ["support.network_fixtures"]

CURL = 'curl -fsS -m 60 "$@"'
MIRROR = "http://mirror.example.test/"


@pytest.fixture(autouse=True)
def mirror(hosts):
    hosts.http()
    hosts.name("mirror.example.test")


@pytest.fixture
def real_npm():
    if not shutil.which("npm", path=machine.SYSTEM_PATH):
        pytest.skip("npm is not installed in a system directory")


def install_tool(box, path, output):
    """A stand-in that notes the directory of each call. Returns the list of those."""
    log = box.root / "calls"
    tool = box.write(path, f"#!/bin/sh\npwd >> {log}\necho '{output}'\n", 0o755)
    box.env["PATH"] = f"{tool.parent}:{box.env['PATH']}"
    return lambda: log.read_text().split() if log.exists() else []


def test_registry_that_only_npm_can_work_out_works_on_first_use(box, hosts, real_npm):
    box.env["MIRROR_HOST"] = "mirror.example.test"
    box.write("~/.npmrc", "@corp:registry=http://${MIRROR_HOST}/npm/\n")
    box.write(".npmrc", f"registry=http://{hosts.name('project.example.test')}/\n")
    box.write("package.json", "{}")
    box.shield(CURL, MIRROR).ok()
    box.refused(CURL, "http://project.example.test/")


def test_npms_default_registry_is_allowed(box, real_npm):
    host = box.sh("cd; npm config get registry").ok().split("/")[2]
    assert box.ctl("why", "host", host).status == 0
    assert box.shield('dig +short "$1"', host).ok().startswith(("29.170.", "29.171."))


def test_asked_once_from_home_and_never_by_a_launch_alone(box):
    calls = install_tool(box, "~/bin/npm", json.dumps({"registry": MIRROR}))
    box.shield("true").ok()
    assert calls() == []
    for _ in range(2):
        box.shield(CURL + "; ! getent hosts other.example.test", MIRROR).ok()
        box.ctl("daemon", "restart").ok()
    assert calls() == [str(box.home)]

    box.write("~/bin/npm", "#!/bin/sh\necho '{}'\n", 0o755)
    box.write("~/.npmrc", "fund=false\n")
    box.refused(CURL, MIRROR)


@pytest.mark.parametrize("tool", ["pnpm", "yarn"])
def test_pnpm_and_yarn_are_asked_too(box, tool):
    install_tool(box, f"~/bin/{tool}", MIRROR)
    box.shield(CURL, MIRROR).ok()


@pytest.mark.parametrize("through_link", [False, True])
def test_program_that_the_sandbox_can_write_is_never_run(box, through_link):
    calls = install_tool(box, "tools/npm", json.dumps({"registry": MIRROR}))
    if through_link:
        link = box.link("~/bin/npm", box.path("tools/npm"))
        box.env["PATH"] = f"{link.parent}:{box.env['PATH']}"
    box.refused(CURL, MIRROR)
    assert calls() == []


def test_allowed_hosts_replaces_the_registry_too(box):
    box.write("~/.npmrc", f"registry={MIRROR}\n")
    box.shield(CURL, MIRROR).ok()
    network_policy(box, allowed_hosts=[])
    box.refused(CURL, MIRROR)


def test_registry_on_the_hosts_loopback(box, loopback_server):
    url = f"http://localhost:{loopback_server()}/"
    box.write("~/.npmrc", f"registry={url}\r\n")
    assert box.shield(CURL, url).ok() == "hello from the host\n"
