"""The server of `agentjailctl ui`, over plain HTTP."""

import http.client
import json
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from .box import PATIENCE, Box


def new_link(box: Box, *flags: object) -> str:
    return str(json.loads(box.ctl("ui", "--json", *flags).ok())["url"])


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str


class Client:
    """Asks as the page does, and logs in first unless told not to."""

    def __init__(self, box: Box, log_in: bool = True):
        link = urlsplit(new_link(box))
        self.port, self.ticket = link.port, link.fragment.removeprefix("ticket=")
        self.origin = f"http://127.0.0.1:{self.port}"
        self.token = self.ticket
        if log_in:
            self.token = self.call("POST", "login")["token"]

    def send(self, method: str, target: str, body: Any = None, **headers: Any) -> Response:
        """A header that is None is left out."""
        headers = {"Origin": self.origin, "Authorization": f"Bearer {self.token}"} | headers
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            given = {name.replace("_", "-"): value for name, value in headers.items() if value}
            connection.request(method, target, body, given)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())

    def call(self, method: str, name: str, **query: object) -> Any:
        response = self.send(method, f"/api/{name}?{urlencode(query)}")
        assert response.status == 200, response.text
        return json.loads(response.text)

    def rows(self, **query: object) -> list[Any]:
        """Every match, newest first."""
        rows: list[Any] = []
        page: Any = {"cursor": 0, "more": True}
        while page["more"]:
            page = self.call("GET", "rows", before=page["cursor"], **query)
            rows += page["rows"]
        return rows

    def overview(self, **query: object) -> Any:
        while (overview := self.call("GET", "overview", **query))["progress"] < 1:
            pass
        return overview


def add_rows(box: Box, count: int) -> None:
    """Appends made-up rows, 0.1 s apart and ending now, for sandboxes of 1,000 rows each.

    Of each ten, six are allowed calls, one a refused call, two connections, and one a model call
    with 100 tokens in and 7 out. They have no valid hashes.
    """
    box.ctl("audit").ok()
    box.ctl("daemon", "stop").ok()
    with closing(sqlite3.connect(box.path("~/.agentjail/audit.db"), PATIENCE)) as database:
        database.execute(
            """WITH RECURSIVE numbers(n) AS
              (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT :count)
            INSERT INTO events (time, session, kind, verdict, rule, subject, reason, details,
                                body_hash, hash)
            SELECT :now - (:count - n) * 100000, printf('%016x', n / 1000),
              CASE WHEN n % 10 < 7 THEN 'hook' WHEN n % 10 < 9 THEN 'net' ELSE 'provider' END,
              iif(n % 10 = 6, 'deny', 'allow'), 'test/rule',
              CASE WHEN n % 10 < 7 THEN 'make step-' || n || '-end'
                   WHEN n % 10 < 9 THEN 'host' || (n % 30) || '.example.test:443'
                   ELSE 'POST model.example.test/v1/messages' END, '',
              iif(n % 10 = 9,
                  json_object('input_tokens', 100, 'output_tokens', 7, 'reply', 'Next.',
                              'request_headers', hex(zeroblob(400))),
                  json_object('tool', 'Bash', 'call_id', 'call-' || n)),
              x'', randomblob(32) FROM numbers""",
            {"count": count, "now": int(time.time() * 1e6)},
        )
        database.commit()
