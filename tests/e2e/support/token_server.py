"""Claude Code's login server, on a test host. Like the real one, it takes a refresh token once."""

import http.server
import json
import ssl
import threading
import time

from .hosts import PUBLIC
from .nginx import make_certificate

HOST = "platform.claude.com"
SCOPES = ["user:inference", "user:profile"]


def login(generation, expired=False):
    """The text of ~/.claude/.credentials.json."""
    tokens = {
        "accessToken": f"sk-ant-oat01-access-{generation}",
        "refreshToken": f"sk-ant-ort01-refresh-{generation}",
        "expiresAt": int(time.time() + (-60 if expired else 28800)) * 1000,
        "scopes": SCOPES,
        "subscriptionType": "max",
    }
    return json.dumps({"claudeAiOauth": tokens})


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.tokens.renew(request["refresh_token"])
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class TokenServer:
    """Holds each answer back while `may_answer` is clear."""

    def __init__(self, box, hosts):
        self.generation = 0
        self.offered = []  # Each refresh token that it was sent.
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._lock = threading.Lock()

        self.certificate = box.home / "login-ca.crt"
        make_certificate(self.certificate, HOST, "-addext", f"subjectAltName=DNS:{HOST}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate)
        self._server = http.server.ThreadingHTTPServer((PUBLIC, 443), Handler, False)
        self._server.socket.close()
        self._server.socket = context.wrap_socket(hosts.listen(443), server_side=True)
        self._server.tokens = self
        hosts.name(HOST)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def renew(self, token):
        with self._lock:
            self.offered.append(token)
            if token != f"sk-ant-ort01-refresh-{self.generation}":
                return 400, {"error": "invalid_grant"}
            self.generation += 1
            tokens = json.loads(login(self.generation))["claudeAiOauth"]
        self.may_answer.wait()
        return 200, {
            "access_token": tokens["accessToken"],
            "refresh_token": tokens["refreshToken"],
            "expires_in": 28800,
            "scope": " ".join(SCOPES),
        }
