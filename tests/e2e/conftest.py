"""End-to-end tests: the built programs, the real kernel, and no route to any real network.

Run them with `/usr/bin/python3 -m pytest tests/e2e`. AGENTJAIL_BUILD names the build directory.
"""

import pwd

import pytest
from support import machine, tiers
from support.box import Box
from support.hosts import Hosts, Link

RUN = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption(
        "--host", choices=sorted(tiers.HOSTS), help="run as on a host that offers less"
    )


def pytest_configure(config):
    config.stash[RUN] = machine.isolate()


def pytest_unconfigure(config):
    machine.remove_tree(config.stash[RUN])


@pytest.fixture(scope="session")
def run_directory(pytestconfig):
    """Readable by every user, and removed after the run."""
    return pytestconfig.stash[RUN]


@pytest.fixture(scope="session")
def programs(run_directory):
    return machine.install(run_directory / "prefix")


@pytest.fixture
def make_box(run_directory, programs, pytestconfig):
    boxes = []

    def make(user=machine.USER):
        boxes.append(Box(run_directory, programs, user))
        host = pytestconfig.getoption("host")
        return tiers.move_to(boxes[-1], host) if host else boxes[-1]

    yield make
    for box in boxes:
        box.close()


@pytest.fixture
def box(make_box):
    """A HOME of an unprivileged user."""
    return make_box()


@pytest.fixture
def needs_root():
    if not machine.IS_ROOT:
        pytest.skip("needs root; run scripts/test as root to include it")


@pytest.fixture(params=["user", "root"])
def any_box(request, make_box):
    """Runs the test as an unprivileged user, and again as root."""
    if request.param == "user":
        return make_box()
    request.getfixturevalue("needs_root")
    return make_box(pwd.getpwuid(0))


@pytest.fixture(scope="session")
def link():
    return Link()


@pytest.fixture
def hosts(link):
    made = Hosts(link)
    yield made
    made.close()
