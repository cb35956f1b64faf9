"""What scripts/test asks of the machine that it runs on."""

import re
import shutil
import subprocess

import pytest
from support import machine

SERVICE = re.compile(r"/systemd/system/.*\.(service|socket|timer)$|^/etc/init\.d/.", re.MULTILINE)


def test_no_package_of_the_everyday_suite_brings_a_system_service():
    if not shutil.which("dpkg-query"):
        pytest.skip("this is not Debian or Ubuntu")
    lists = machine.REPOSITORY.glob("tests/packages/*.apt")
    names = {name for file in lists for name in re.sub("#.*", "", file.read_text()).split()}
    # Where systemd is not already the init, installing it starts nothing.
    for name in sorted(names - {"systemd"}):
        files = subprocess.run(["dpkg-query", "-L", name], capture_output=True, text=True).stdout
        assert not SERVICE.search(files), f"move {name} to servers.unpack"


@pytest.mark.parametrize("arguments", ["--only", "--only nothing", "--all more"])
def test_bad_usage_installs_and_builds_nothing(arguments):
    script = machine.REPOSITORY / "scripts/test"
    result = subprocess.run([script, *arguments.split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
