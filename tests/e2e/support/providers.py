"""The scripted model at the providers' own names, on a test host under a company's CA."""

import json
import ssl
import subprocess
from urllib.parse import urlsplit

from . import mock_model
from .agents import Model, set_up
from .nginx import make_certificate

NAMES = [
    "api.anthropic.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "api.github.com",
    "models.test",
    "api.githubcopilot.com",
]
TRUST_VARIABLES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]


class Pages(mock_model.Handler):
    """Answers the paths in the server's `pages` with fixed JSON, and the rest as the model."""

    def do_GET(self):
        path = urlsplit(self.path).path
        if path not in self.server.pages:
            return self.serve()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.record({"kind": "page", "path": path, "headers": headers})
        body = json.dumps(self.server.pages[path]).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Provider(Model):
    """A Model that is reached with no base URL. The box's programs trust its CA."""

    def __init__(self, box, hosts, steps, pages=None):
        super().__init__(box, steps)
        signer, server, self.ca = (box.root / name for name in ("signer.pem", "leaf.pem", "ca.pem"))
        if not self.ca.exists():
            names = "subjectAltName=" + ",".join(f"DNS:{hosts.name(name)}" for name in NAMES)
            make_certificate(signer, "Company CA")
            leaf = ["-addext", names, "-addext", "basicConstraints=CA:FALSE", "-CA", signer]
            make_certificate(server, NAMES[0], *leaf)
            public = subprocess.check_output(["openssl", "x509", "-in", signer])
            self.ca = box.write(self.ca, public)
        box.env |= dict.fromkeys(TRUST_VARIABLES, str(box.write("~/ca.crt", self.ca.read_text())))
        self.server.socket.close()
        self.server.socket = hosts.listen(443)
        self.server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.tls.load_cert_chain(server)
        self.server.RequestHandlerClass = Pages
        self.server.pages = pages or {}
        self.box = box

    def command(self, name, launcher=("agentjail",), options=()):
        """The arguments and variables of a headless run with no base URL and no key."""
        setup = set_up(self.box, name, "")
        left_out = ("BASE_URL", "_KEY", "_OFFLINE", "_TRAFFIC")
        env = {key: value for key, value in setup.env.items() if not key.endswith(left_out)}
        own = setup.options[:4] if name == "codex" else setup.options  # Less the mock provider.
        return [*launcher, name, *options, *own, *setup.headless], env

    def run(self, name, env, launcher=("agentjail",), options=()):
        argv, usual = self.command(name, launcher, options)
        self.log.write_text("")
        return self.box.run(argv, env=usual | env)
