"""Fixtures of the network's tests."""

import contextlib

import pytest

from . import network_lab
from .hosts import PUBLIC


@pytest.fixture
def site(hosts, box, run_directory):
    """nginx, with its CA trusted by the box's programs."""
    certificates = run_directory / "network-certificates"
    if not certificates.exists():
        network_lab.make_certificates(certificates)
    made = network_lab.Site(hosts, box.root / "site", certificates)
    ca = str(box.write("~/ca.crt", made.ca.read_text()))
    for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
        box.env[name] = ca
    return made


@pytest.fixture
def peer(hosts, box):
    """Starts a scripted server on port 7000 of the allowed peer.example.test."""
    hosts.name("peer.example.test")
    network_lab.network_policy(box, extra_hosts=["peer.example.test"])
    with contextlib.ExitStack() as stack:

        def start(handler, port=7000, address=PUBLIC):
            listener = hosts.listen(port, address)
            listener.listen(4096)
            stack.enter_context(network_lab.serving(listener, handler))

        yield start


@pytest.fixture
def loopback_server():
    """Starts a small web server on the host itself, and returns its port."""
    with contextlib.ExitStack() as stack:

        def start(port=0, address="127.0.0.1"):
            listener = network_lab.on_loopback(port, address)
            return stack.enter_context(network_lab.serving(listener, network_lab.greet))

        yield start
