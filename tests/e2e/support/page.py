"""The page of `agentjailctl ui`: over plain HTTP, and in Chromium."""

import http.client
import json
import shutil
import sqlite3
import time
from contextlib import closing
from urllib.parse import urlencode, urlsplit

from . import machine, mock_model
from .box import PATIENCE, wait_until

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --no-proxy-server --window-size=1440,900"
).split()


def new_link(box, *flags):
    return json.loads(box.ctl("ui", "--json", *flags).ok())["url"]


class Client:
    """Asks as the page does, and logs in first unless told not to."""

    def __init__(self, box, log_in=True):
        link = urlsplit(new_link(box))
        self.port, self.ticket = link.port, link.fragment.removeprefix("ticket=")
        self.origin = f"http://127.0.0.1:{self.port}"
        self.token = self.ticket
        if log_in:
            self.token = self.call("POST", "login")["token"]

    def send(self, method, target, body=None, **headers):
        """A header that is None is left out."""
        headers = {"Origin": self.origin, "Authorization": f"Bearer {self.token}"} | headers
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            given = {name.replace("_", "-"): value for name, value in headers.items() if value}
            connection.request(method, target, body, given)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def call(self, method, name, **query):
        response = self.send(method, f"/api/{name}?{urlencode(query)}")
        assert response.status == 200, response.text
        return json.loads(response.text)

    def rows(self, **query):
        """Every match, newest first."""
        rows, page = [], {"cursor": 0, "more": True}
        while page["more"]:
            page = self.call("GET", "rows", before=page["cursor"], **query)
            rows += page["rows"]
        return rows

    def overview(self, **query):
        while (overview := self.call("GET", "overview", **query))["progress"] < 1:
            pass
        return overview


def add_rows(box, count):
    """Appends made-up rows, 0.1 s apart and ending now, for sandboxes of 1,000 rows each.

    Of each ten, six are allowed calls, one a refused call, two connections, and one a model call
    with 100 tokens in and 7 out. They have no valid hashes.
    """
    box.ctl("audit").ok()
    box.ctl("daemon", "stop").ok()
    with closing(sqlite3.connect(box.path("~/.agentjail/audit.db"), PATIENCE)) as database:
        database.execute(
            """WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT :count)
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


class TalkativeModel(mock_model.AnthropicMessages):
    """Says `remarks[N]` before the call of step N, in the same reply, as real models do."""

    def __init__(self, remarks):
        self.remarks = remarks

    def stream(self, reply, model):
        for name, event in super().stream(reply, model):
            if isinstance(reply, mock_model.Call) and "index" in event:
                event["index"] = 1
                if name == "content_block_start":
                    yield from self.say(self.remarks[int(reply.id.rpartition("_")[2])])
            yield name, event

    @staticmethod
    def say(text):
        event = mock_model.typed_event
        yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for start in range(0, len(text), 7):
            delta = {"type": "text_delta", "text": text[start:][:7]}
            yield event("content_block_delta", index=0, delta=delta)
        yield event("content_block_stop", index=0)


class Browser:
    """Headless Chromium, with a profile and a HOME in `directory`."""

    def __init__(self, directory):
        from selenium import webdriver  # Only the tests with a browser need it.

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*CHROMIUM_FLAGS, f"--user-data-dir={directory}/profile"]:
            options.add_argument(flag)
        if machine.IS_ROOT:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        environment = {"HOME": str(directory), "PATH": machine.SYSTEM_PATH}
        service = webdriver.chrome.service.Service(shutil.which("chromedriver"), env=environment)
        self.driver = webdriver.Chrome(service=service, options=options)
        self._keyboard = lambda: webdriver.ActionChains(self.driver)

    def open(self, url):
        self.driver.get("about:blank")
        self.errors()
        self.driver.get(url)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def wait_for(self, selector, text=""):
        """Returns the text of the first match that holds `text`."""

        def matches():
            time.sleep(0.1)
            return [found for found in self.texts(selector) if text in found]

        return wait_until(matches, f"{selector} with {text!r}")[0]

    def click(self, selector):
        self.wait_for(selector)
        self.driver.find_element("css selector", selector).click()

    def press(self, *keys):
        self._keyboard().send_keys(*keys).perform()

    def focused(self):
        return self.run("return document.activeElement.textContent")

    def errors(self):
        """What the console got since the last call: exceptions, and what the CSP refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
