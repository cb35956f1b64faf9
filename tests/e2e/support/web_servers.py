"""Real servers for the tunnel's and the broker's tests: web_servers.py DIRECTORY ADDRESS.

DIRECTORY holds server.pem and rogue.pem (each a certificate with its key) and the git
repositories under git/. Each HTTP request is appended to requests.jsonl before it is answered.
"""

import asyncio
import base64
import gzip
import hashlib
import io
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import grpc
import websockets

TOKEN = os.environ["TOKEN"]
ROGUE_PORT, WEBSOCKET_PORT, GRPC_PORT, PLAIN_GRPC_PORT = 4443, 5443, 6443, 6080
GREETER_PORT, TLS_GREETER_PORT = 7025, 7465
EVENTS = [
    'data: {"message":{"model":"model-7","usage":{"input_tokens":11,"output_tokens":1}}}\n\n',
    'data: {"usage":{"output_tokens":5}}\n\n',
]


def npm_tarball():
    manifest = b'{"name":"@acme/cart","version":"1.0.0"}'
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        tar.addfile(entry, io.BytesIO(manifest))
    return gzip.compress(archive.getvalue(), mtime=0)


def wheel():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        metadata = "Metadata-Version: 2.1\nName: cart\nVersion: 1.0\n"
        files.writestr("cart-1.0.dist-info/METADATA", metadata)
        files.writestr("cart-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    return archive.getvalue()


class Site(BaseHTTPRequestHandler):
    """The first segment of the path picks a `serve_` method."""

    protocol_version = "HTTP/1.1"
    directory = Path()
    gate = threading.Semaphore(0)
    challenges = {}

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def dispatch(self):
        self.url = urlsplit(self.path)
        name = self.url.path.split("/")[1]
        self.body = b"" if name == "early" else self.read_body()
        headers = {key.lower(): value for key, value in self.headers.items()}
        entry = {"method": self.command, "path": self.path, "headers": headers}
        with open(self.directory / "requests.jsonl", "a") as log:
            log.write(json.dumps(entry) + "\n")
        getattr(self, "serve_" + name, lambda: self.reply("hello"))()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = dispatch

    def reply(self, body, status=200, headers=()):
        if isinstance(body, dict):
            body, headers = json.dumps(body), [("Content-Type", "application/json")]
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def authorized(self):
        basic = "Basic " + base64.b64encode(f"dev:{TOKEN}".encode()).decode()
        if self.headers["Authorization"] in (basic, f"Bearer {TOKEN}", f"token {TOKEN}"):
            return True
        self.reply("log in", 401, [("WWW-Authenticate", 'Basic realm="test"')])
        return False

    def serve_digest(self):
        self.reply(hashlib.sha256(self.body).hexdigest())

    def serve_reflect(self):
        self.reply(str(self.headers), headers=[("X-Seen", self.headers["Authorization"])])

    def serve_zipped(self):
        text = b'{"note": "visible", "access_token": "hidden-0123456789"}'
        self.reply(gzip.compress(text), headers=[("Content-Encoding", "gzip")])

    def serve_early(self):
        self.reply("too large", 413, [("Connection", "close")])

    def serve_garbage(self):
        self.wfile.write(b"this is no response\r\n\r\n")

    def serve_reset(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nthe start")
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())
        self.close_connection = True

    def serve_stream(self):
        """Sends the second event only after a request to /stream/next."""
        if self.url.path == "/stream/next":
            self.gate.release()
            return self.reply("")
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in EVENTS:
            if event != EVENTS[0]:
                self.gate.acquire()
            self.wfile.write(f"{len(event):x}\r\n{event}\r\n".encode())
        self.wfile.write(b"0\r\n\r\n")

    def serve_user(self):
        if self.authorized():
            self.reply({"login": "dev"})

    def serve_git(self):
        if not self.authorized():
            return
        variables = {
            "GIT_PROJECT_ROOT": str(self.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "dev",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": self.url.path,
            "QUERY_STRING": self.url.query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "PATH": os.defpath,
        }
        output = subprocess.check_output(["git", "http-backend"], input=self.body, env=variables)
        head, body = output.split(b"\r\n\r\n", 1)
        self.reply(body, headers=[line.split(": ", 1) for line in head.decode().splitlines()])

    def serve_npm(self):
        if not self.authorized():
            return
        if self.path.endswith(".tgz"):
            return self.reply(npm_tarball())
        dist = {"tarball": f"https://{self.headers['Host']}/npm/cart-1.0.0.tgz"}
        version = {"name": "@acme/cart", "version": "1.0.0", "dist": dist}
        self.reply({"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})

    def serve_simple(self):
        if not self.authorized():
            return
        if self.path.endswith(".whl"):
            return self.reply(wheel())
        page = '<!DOCTYPE html><a href="cart-1.0-py3-none-any.whl">cart</a>'
        self.reply(page, headers=[("Content-Type", "text/html")])

    def serve_maven(self):
        if not self.authorized():
            return
        pom = (
            b"<project><modelVersion>4.0.0</modelVersion><groupId>acme</groupId><version>1"
            b"</version><artifactId>base</artifactId><packaging>pom</packaging></project>"
        )
        self.reply(hashlib.sha1(pom).hexdigest() if self.path.endswith(".sha1") else pom)

    def serve_oauth(self):
        """The authorization code flow with PKCE, and refresh."""
        form = parse_qs(self.url.query or self.body.decode())
        form = {name: values[0] for name, values in form.items()}
        if self.url.path == "/oauth/authorize":
            code = os.urandom(16).hex()
            self.challenges[code] = form["code_challenge"]
            back = form["redirect_uri"] + "?" + urlencode({"code": code, "state": form["state"]})
            return self.reply("", 302, [("Location", back)])
        if form["grant_type"] == "refresh_token" and form["refresh_token"] == "refresh-0123456789":
            return self.reply({"access_token": TOKEN, "refresh_token": "refresh-9876543210"})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if self.challenges.get(form.get("code")) == base64.urlsafe_b64encode(digest).decode():
            return self.reply({"access_token": "expired", "refresh_token": "refresh-0123456789"})
        self.reply({"error": "invalid_grant"}, 400)


class Greeter(socketserver.StreamRequestHandler):
    """Not HTTP: speaks first, and answers only once the client has half-closed or said QUIT."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        said = b""
        while (line := self.rfile.readline()) not in (b"", b"QUIT\n"):
            said += line
        self.wfile.write(said.upper())


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    tls = None

    def finish_request(self, request, client_address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
            super().finish_request(stream, client_address)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # HTTPServer's own would look up a name.


def tls_context(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


def start_grpc(address, pem):
    def chat(requests, context):
        count = 0
        for count, request in enumerate(requests, 1):
            yield request
        context.set_trailing_metadata([("messages", str(count))])

    def fail(_request, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such cart")

    methods = {
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
        "Fail": grpc.unary_unary_rpc_method_handler(fail),
    }
    handlers = [grpc.method_handlers_generic_handler("shop.Echo", methods)]
    server = grpc.server(ThreadPoolExecutor(8), handlers)
    server.add_secure_port(f"{address}:{GRPC_PORT}", grpc.ssl_server_credentials([(pem, pem)]))
    server.add_insecure_port(f"{address}:{PLAIN_GRPC_PORT}")
    server.start()
    return server


async def serve_websockets(address, tls):
    async def echo(peer, *_):
        async for message in peer:
            await peer.send(message)

    async with websockets.serve(echo, address, WEBSOCKET_PORT, ssl=tls):
        (Site.directory / "ready").touch()
        await asyncio.Future()


def main(directory, address):
    Site.directory = directory = Path(directory)
    good, rogue = tls_context(directory / "server.pem"), tls_context(directory / "rogue.pem")
    for port, handler, tls in [
        (80, Site, None),
        (443, Site, good),
        (ROGUE_PORT, Site, rogue),
        (GREETER_PORT, Greeter, None),
        (TLS_GREETER_PORT, Greeter, good),
    ]:
        server = Server((address, port), handler)
        server.tls = tls
        threading.Thread(target=server.serve_forever, daemon=True).start()
    grpc_server = start_grpc(address, (directory / "server.pem").read_bytes())
    asyncio.run(serve_websockets(address, good))
    grpc_server.stop(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
